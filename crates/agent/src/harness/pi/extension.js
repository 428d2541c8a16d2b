// Puts Pi's tool calls before Lockwork, and gives Pi the tools that Lockwork serves.

import { existsSync, lstatSync, readFileSync, renameSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

/** @import { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent" */

/**
 * A dialog is the only way to the host. One that gets no answer throws, which blocks a call.
 * @param {ExtensionContext} context
 * @param {"vet" | "call" | "notes"} title
 * @param {object} question
 */
async function ask(context, title, question) {
  return JSON.parse((await context.ui.input(title, JSON.stringify(question))) ?? "");
}

/**
 * Pi reads `~` and URLs as paths, and the scanners must see the file that it will write.
 * @param {string} path
 */
function absolute(path) {
  return path.startsWith("file://")
    ? fileURLToPath(path)
    : resolve(path.replace(/^~(?=\/|$)/, homedir()));
}

/** As it starts, Pi renames a folder of an older layout. That is no change of the agent's. */
function undoMigration() {
  const [old, renamed] = [".pi/commands", ".pi/prompts"];
  if (existsSync(renamed) && lstatSync(renamed).ctimeMs > performance.timeOrigin)
    renameSync(renamed, old);
}

/** @param {ExtensionAPI} pi */
export default function (pi) {
  undoMigration();
  const host = JSON.parse(
    readFileSync(join(process.env.PI_CODING_AGENT_DIR ?? "", "host.json"), "utf8"),
  );

  for (const tool of host.tools) {
    pi.registerTool({
      ...tool,
      label: tool.name,
      execute: (id, input, _signal, _onUpdate, context) =>
        ask(context, "call", { id, tool: tool.name, input }),
    });
  }

  pi.on("tool_call", (event, context) => {
    const input = /** @type {{ path: string, timeout?: number }} */ (event.input);
    if (event.toolName === "bash") input.timeout ||= host.timeoutSeconds;
    else if (event.toolName === "write" || event.toolName === "edit")
      input.path = absolute(input.path);
    else return undefined;
    return ask(context, "vet", { tool: event.toolName, input });
  });

  pi.on("turn_end", async (event, context) => {
    if (event.toolResults.length === 0) return undefined;
    const content = await ask(context, "notes", {});
    if (!content) return undefined;
    return {
      entries: [
        ...event.entries,
        { type: "custom_message", customType: "lockwork", content, display: false },
      ],
    };
  });
}

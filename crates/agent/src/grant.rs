use strum::IntoEnumIterator;

use crate::tools::Tool;

/// The workspace tools that an agent may use. A tool that writes is granted only by name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant(Vec<Tool>);

impl Grant {
    /// `None` is an agent with no opinion, which may only read.
    pub fn from_tool_keys(keys: Option<&[&str]>) -> Self {
        let keys = keys.unwrap_or(&["readFile", "listDirectory"]);
        Self(Tool::iter().filter(|tool| keys.contains(&tool.grant_key())).collect())
    }

    pub(crate) fn tools(&self) -> &[Tool] {
        &self.0
    }

    pub(crate) fn allows(&self, tool: Tool) -> bool {
        self.0.contains(&tool)
    }

    pub fn has_shell(&self) -> bool {
        self.allows(Tool::Bash)
    }

    pub(crate) fn can_read(&self) -> bool {
        self.allows(Tool::ReadFile) || self.has_shell()
    }

    pub fn can_write(&self) -> bool {
        self.0.iter().any(|tool| !tool.only_reads())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(keys: Option<&[&str]>) -> Vec<String> {
        Grant::from_tool_keys(keys).tools().iter().map(Tool::to_string).collect()
    }

    #[test]
    fn only_named_tools_are_granted() {
        assert_eq!(names(None), ["readFile", "searchFiles", "listDirectory"]);
        assert_eq!(names(Some(&["writeFile"])), ["writeFile", "editFile"]);
        assert_eq!(names(Some(&["bash", "mcp"])), ["bash"]);
        assert_eq!(names(Some(&["mcp"])), [""; 0]);
        assert_eq!(names(Some(&[])), [""; 0]);
    }
}

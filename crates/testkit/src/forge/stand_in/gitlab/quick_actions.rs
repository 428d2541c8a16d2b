//! The lines of a description or a note that GitLab takes for commands.

const COMMANDS: &str = "add_child add_contacts add_email approve assign assign_reviewer award \
    blocked_by blocks cc clear_health_status clear_weight clone close confidential \
    convert_to_ticket copy_metadata create_merge_request done draft due duplicate epic estimate \
    health_status iteration label labels link lock merge milestone move page promote promote_to \
    publish react ready reassign reassign_reviewer rebase relabel relate remove_due_date \
    remove_estimate remove_milestone remove_reviewer reopen request_review reviewer run_pipeline \
    set_parent severity shrug spend spent submit_review subscribe tableflip target_branch \
    timeline title todo type unapprove unassign unassign_reviewer unlabel unlink unlock \
    unsubscribe weight zoom";

/// A command starts its line, outside fenced code. A fence that is never closed hides none.
pub fn in_text(text: &str) -> Vec<&str> {
    let (mut found, mut lines) = (Vec::new(), text.lines());
    while let Some(line) = lines.next() {
        let fence = &line[..line.len() - line.trim_start_matches('`').len()];
        if fence.len() >= 3 {
            let mut after = lines.clone();
            if after.any(|it| it.starts_with(fence) && it.trim_end().bytes().all(|it| it == b'`')) {
                lines = after;
            }
        } else if let Some(command) = line.strip_prefix('/').and_then(|it| it.split(' ').next())
            && COMMANDS.split(' ').any(|it| it.eq_ignore_ascii_case(command))
        {
            found.push(line);
        }
    }
    found
}

#[test]
fn only_a_known_command_at_the_start_of_a_line_of_prose_is_one() {
    let text = "/lockwork fix\r\n/Close\r\n> /merge\nsee /lock\n```\n/approve\n```\n```\n/label ~a";
    assert_eq!(in_text(text), ["/Close", "/label ~a"]);
}

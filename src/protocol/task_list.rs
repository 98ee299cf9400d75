//! A file of tasks: one a line, or a Markdown list.

/// The text after a list item's marker, if `line` starts with one.
fn item_text(line: &str) -> Option<&str> {
    let after_digits = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let after_marker = if after_digits.len() < line.len() {
        after_digits.strip_prefix(['.', ')'])?
    } else {
        line.strip_prefix(['-', '*', '+', '•'])?
    };
    (after_marker.is_empty() || after_marker.starts_with(char::is_whitespace)).then(|| after_marker.trim())
}

fn is_decoration(line: &str) -> bool {
    let is_heading = line.starts_with('#') && line.trim_start_matches('#').starts_with(' ');
    let is_rule = line.len() >= 3 && line.chars().all(|c| matches!(c, '-' | '=' | '*' | '_' | ' '));
    is_heading || is_rule || (line.starts_with("<!--") && line.ends_with("-->"))
}

pub struct TaskList {
    pub tasks: Vec<String>,
    /// The lines around a list, which may have been meant as tasks.
    pub prose: Vec<String>,
}

/// The tasks in `text`. In a list, an item takes the lines under it, ticked items are done already, and the
/// headings and prose around it are not tasks.
pub fn parse_task_list(text: &str) -> TaskList {
    let text = text.replace("\r\n", "\n");
    let lines = || text.split(['\n', '\r']);
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_text = |line: &str| !line.is_empty() && !is_decoration(line);
    let is_item = |line: &&str| item_text(line.trim()).is_some() && !is_decoration(line.trim());
    let Some(top) = lines().filter(is_item).map(indent).min() else {
        let tasks = lines().map(str::trim).filter(|line| is_text(line)).map(Into::into).collect();
        return TaskList { tasks, prose: Vec::new() };
    };
    let (mut items, mut prose) = (Vec::<String>::new(), Vec::new());
    let (mut in_item, mut after_blank, mut in_fence) = (false, false, false);
    for line in lines() {
        let trimmed = line.trim();
        let is_nested = indent(line) >= top + 2 || line.starts_with('\t') && top == 0;
        if !in_fence && !is_nested && is_item(&line) {
            items.extend(item_text(trimmed).map(str::to_owned));
            in_item = true;
        } else if !in_fence && !is_nested && !trimmed.is_empty() && (after_blank || is_decoration(trimmed)) {
            in_item = false;
        } else if let Some(item) = items.last_mut().filter(|_| in_item) {
            item.push('\n');
            item.push_str(line.strip_prefix("  ").unwrap_or(line).trim_end());
        }
        prose.extend((!in_item && is_text(trimmed)).then(|| trimmed.to_owned()));
        in_fence ^= trimmed.starts_with("```");
        after_blank = trimmed.is_empty();
    }
    let open = items.iter().filter(|item| !item.starts_with("[x]") && !item.starts_with("[X]"));
    let tasks = open.map(|item| item.trim_start_matches("[ ]").trim().to_owned()).filter(|task| !task.is_empty());
    TaskList { tasks: tasks.collect(), prose }
}

#[cfg(test)]
mod tests {
    use super::parse_task_list;

    #[test]
    fn plain_lines_are_tasks_however_they_end() {
        assert_eq!(
            parse_task_list("# Today\r\n\r\nFix a \r\n#12 is wrong\rFix c").tasks,
            ["Fix a", "#12 is wrong", "Fix c"]
        );
    }

    #[test]
    fn an_item_keeps_what_is_under_it_and_ticked_ones_are_left_out() {
        let list = "# Plan\n\nSome prose.\n\n- [ ] Fix a\n  - in detail\n\n  ```\n  - x\n  ```\n- [x] Done\n  more\n\n\
                    ---\n2) Fix b\nwrapped\n\nThanks!\n";
        assert_eq!(parse_task_list(list).prose, ["Some prose.", "Thanks!"]);
        assert_eq!(parse_task_list(list).tasks, ["Fix a\n- in detail\n\n```\n- x\n```", "Fix b\nwrapped"]);
    }
}

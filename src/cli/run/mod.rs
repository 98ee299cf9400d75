//! `zz run`.

mod args;
mod asking;
mod resolved;
mod view;

use std::io::IsTerminal;
use std::path::Path;
use std::sync::Mutex;

use serde_json::json;

pub use args::{FLOWS, RunArgs};
use asking::AtTerminal;
use view::View;

use super::clone;
use super::context::{Context, stop_on_signal};
use super::output::remark;
use crate::agent::Conversation;
use crate::agent::flow::{self, Code, Outcome, Setback, Warning};
use crate::bridge::Audit;
use crate::bridge::headless::{Format, Header, Protocol, Report};
use crate::config::{self, PermissionMode};
use crate::error::{Context as _, Error, Result};
use crate::protocol::{Event, Level, short_id};
use crate::provider::Provider;
use crate::secrets::Secrets;
use crate::threads::Locked;

/// All that hears of a run.
struct Audience {
    report: Report,
    protocol: Option<Box<dyn Protocol>>,
    audit: Option<Audit>,
    view: View,
    secrets: Secrets,
}

fn print(lines: Vec<serde_json::Value>, secrets: &Secrets) {
    for mut line in lines {
        secrets.scrub(&mut line);
        super::output::print_json_line(&line);
    }
}

impl Audience {
    fn hear(&mut self, event: &Event) {
        self.report.tally.add(event);
        self.view.show(event);
        if let Some(Err(error)) = self.audit.as_mut().map(|audit| audit.record(&self.report, event)) {
            self.audit = None;
            self.view.show(&Event::note(Level::Warning, error.message));
        }
        print(self.protocol.as_mut().map(|it| it.event(&self.report, event)).unwrap_or_default(), &self.secrets);
    }
}

/// The whole output of a run that never began.
pub fn print_refusal(mut protocol: Box<dyn Protocol>, repo: &Path, setback: Setback) {
    let report =
        Report::new(Header { session_id: short_id(), repo_path: repo.display().to_string(), ..Header::default() });
    let lines = [
        protocol.start(&report),
        protocol.end(&report, &Outcome { setback: Some(setback), ..Outcome::default() }, false),
    ];
    print(lines.concat(), &Secrets::default());
}

pub async fn run(context: &Context, args: RunArgs) -> Result<()> {
    let format = args.checked_format(context.out.json)?;
    if format == Format::Text {
        // `--json` may have been an option's value.
        context.out.take_protocol();
    }
    if let Some(path) =
        args.export_patch.as_ref().filter(|path| !context.cwd.join(path).parent().is_some_and(Path::is_dir))
    {
        return Err(Error::usage(format!("There is no folder for {}.", path.display()))
            .hint("Give `--export-patch` another path."));
    }
    let is_attended = format == Format::Text
        && args.print.is_none()
        && std::io::stdin().is_terminal()
        && std::io::stderr().is_terminal();
    let found = args.clone.open(context);
    let root = found.as_ref().ok().and_then(|git| git.work_tree()).map(Path::to_owned);
    let sources = args.config.sources(context, root.as_deref(), args.flags(&context.env))?;
    let layers = sources.layers(root.as_deref())?;
    if is_attended && !args.print_config {
        asking::offer_to_accept(context, &layers)?;
    }
    let mut setup = sources.setup(root.as_deref(), layers)?;
    let provider = Provider::choose(&args.model.choice(), &context.env, &setup.config);
    if args.print_config {
        setup.warnings.iter().for_each(|warning| remark(&format!("warning: {warning}")));
        return resolved::print(context, found.ok(), setup, &provider).await;
    }
    let (git, root) = match (found, root) {
        (Ok(git), Some(root)) => (git, root),
        (found, _) => {
            let error = found.err().unwrap_or_else(|| Error::invalid("This repository has no working tree."));
            let setback = Setback { code: Code::PreflightNotGit, cause: "GIT_ERROR", error: error.clone() };
            context
                .out
                .take_protocol()
                .into_iter()
                .for_each(|it| print_refusal(it, &args.clone.folder(context), setback.clone()));
            return Err(error);
        }
    };
    let assignment = args.assignment(context, &git)?;
    let open = |provider| {
        let folder = Conversation::folder(&context.home, &root)?;
        let id = Conversation::find(&folder, &args.session.which())?;
        Ok::<_, Error>((provider, Conversation::open(&folder, id, setup.secrets.clone())?))
    };
    let model = args.instruction().map(|_| provider.and_then(open)).transpose()?;

    let (cancel, view) = (stop_on_signal()?, View::new(&args, setup.config.log_mode.unwrap_or_default(), format));
    if is_attended {
        let (bar, home, root) = (view.bar(), context.home.clone(), root.clone());
        setup.permissions.approver = Some(Box::new(AtTerminal { bar, home, root, cancel: cancel.clone() }));
    }
    let project = clone::project(context, git, setup).await?;
    let audit =
        Audit::begin(&context.home, &root, project.config.audit_scope.unwrap_or_default(), project.secrets.clone());
    let mut warnings: Vec<_> =
        project.warnings.iter().cloned().map(|message| Warning { code: "CONFIG_IGNORED", message }).collect();
    warnings
        .extend(audit.as_ref().err().map(|error| Warning { code: "AUDIT_UNAVAILABLE", message: error.with_hint() }));
    let report = Report::new(Header {
        session_id: model.as_ref().map_or_else(short_id, |(_, conversation)| conversation.id.clone()),
        repo_path: root.display().to_string(),
        instruction: args.instruction().map(str::to_owned),
        model: model.as_ref().map(|(provider, _)| provider.label()).unwrap_or_default(),
        tools: project
            .toolbox(project.shell(&cancel), assignment.flow)
            .specs()
            .into_iter()
            .map(|spec| spec.name)
            .collect(),
        is_yolo: project.permissions.mode.get() == PermissionMode::Yolo,
        audit_path: audit.as_ref().ok().map(|audit| audit.path.display().to_string()),
        payloads: args.payloads(),
    });
    let (mut protocol, secrets) = (context.out.take_protocol(), project.secrets.clone());
    print(protocol.as_mut().map(|protocol| protocol.start(&report)).unwrap_or_default(), &secrets);
    let audience = Mutex::new(Audience { report, protocol, audit: audit.ok(), view, secrets });
    let hear = |event| audience.locked().hear(&event);
    warnings.iter().for_each(|warning| hear(Event::note(Level::Warning, &warning.message)));

    let mut outcome = flow::run(&project, &assignment, model, &hear, &cancel).await;
    outcome.warnings.splice(..0, warnings);
    let audience = &mut *audience.locked();
    if let Some((path, patch)) = args.export_patch.as_ref().zip(outcome.patch.as_ref()) {
        let written = std::fs::write(path, patch).context(format_args!("write {}", path.display()));
        let is_written = written.is_ok();
        let hint = format!("Give `--export-patch` another path. {}", outcome.summary);
        outcome.setback = outcome.setback.or(written.err().map(|error| error.hint(hint).into()));
        audience.report.patch_artifact = is_written.then(|| {
            json!({
                "kind": "git-unified-diff", "path": context.cwd.join(path).to_string_lossy(), "sha256": config::digest(patch),
                "bytes": patch.len(), "changed_files": outcome.changed_files, "is_empty": patch.is_empty(),
            })
        });
    }
    if let Some(Err(error)) = audience.audit.as_ref().map(|audit| audit.finish(&audience.report, &outcome)) {
        audience.view.show(&Event::note(Level::Warning, error.message));
    }
    audience.view.finish(&audience.report, &outcome, &context.out)?;
    print(
        audience.protocol.as_mut().map(|it| it.end(&audience.report, &outcome, true)).unwrap_or_default(),
        &audience.secrets,
    );
    outcome.setback.map_or(Ok(()), |setback| Err(setback.error))
}

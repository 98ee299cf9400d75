//! `zz context`.

use serde_json::json;

use super::clone::{self, CloneArgs, ConfigArgs, FocusArgs};
use super::context::Context;
use super::output::remark;
use super::progress::patiently;
use super::run::FLOWS;
use super::settings::one_of;
use crate::agent::Flow;
use crate::agent::context::Brief;
use crate::error::Result;
use crate::protocol::limits;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").args(["file", "selection"]))]
pub struct ContextArgs {
    /// The task
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    instruction: String,
    /// The flow whose prompt it is
    #[arg(long, default_value = "autopilot", value_name = "FLOW", value_parser = one_of::<Flow>(FLOWS))]
    act_mode: Flow,
    #[command(flatten)]
    clone: CloneArgs,
    #[command(flatten)]
    focus: FocusArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

pub async fn run(context: &Context, args: ContextArgs) -> Result<()> {
    limits::check_text("instruction", &args.instruction)?;
    let git = args.clone.open(context)?;
    let (root, focus) = (Some(git.top()?), args.focus.focus(context, &git)?);
    let sources = args.config.sources(context, root, args.focus.flags())?;
    let setup = sources.setup(root, sources.layers(root)?)?;
    setup.warnings.iter().for_each(|warning| remark(&format!("warning: {warning}")));
    let project = clone::project(context, git, setup).await?;
    let searching = tokio::spawn(project.knowledge.clone().for_task(args.instruction.clone()));
    let (state, toolbox) =
        (project.git.capture(&[])?, project.toolbox(project.shell(&Default::default()), args.act_mode));
    let places =
        crate::error::Context::context(patiently("Building the Ladder", searching).await, "search the Ladder")?;
    let verify = project.verify_command(args.act_mode, project.git.top()?, state.files);
    let mut brief = Brief {
        task: &args.instruction,
        verify: verify.as_deref(),
        focus,
        places: places.inspect_err(|error| remark(&format!("warning: {}", error.with_hint()))).unwrap_or_default(),
        clone: Some((&project.git, &state)),
        ..Brief::default()
    };
    brief.heed(&mut project.knowledge.insights().await.unwrap_or_default(), &[]);
    let (system, opening, budget) = (toolbox.briefing(), brief.compose(&toolbox, toolbox.room())?, toolbox.budget());
    let prompt = format!("{system}\n\n{}", opening.request);
    let characters = prompt.chars().count();
    remark(&match () {
        () if characters > budget => {
            format!("warning: the instructions and the task alone take {characters} of {budget} characters.")
        }
        () if opening.is_cut => format!("{characters} of {budget} characters. Some context was cut to fit."),
        () => format!("{characters} of {budget} characters."),
    });
    let result = json!({ "system": system, "user": opening.request, "characters": characters, "budget": budget, "truncated": opening.is_cut });
    context.out.verbatim(&result, prompt.as_bytes(), "\n")
}

//! `zz chat`, which is also `zz` alone.

use super::clone::{CloneArgs, ConfigArgs, SessionArgs};
use super::context::Context;
use super::models::ModelArgs;
use super::run::FLOWS;
use super::settings::one_of;
use super::top;
use crate::agent::{Conversation, Flow, MAX_TURNS, Which};
use crate::assist::Launch;
use crate::config::{Config, LogMode, PermissionMode};
use crate::error::{Error, Result};
use crate::provider::Provider;
use crate::tui::{App, Tab};
use crate::work::{ModelSource, Surroundings};

#[derive(clap::Args, Default)]
pub struct ChatArgs {
    #[command(flatten)]
    session: SessionArgs,
    #[command(flatten)]
    clone: CloneArgs,
    #[command(flatten)]
    model: ModelArgs,
    /// The command that a change has to pass [default: config.json's, the linked repo's, or package.json's test]
    #[arg(long, short, value_name = "CMD")]
    verify: Option<String>,
    /// Verify nothing
    #[arg(long)]
    no_verify: bool,
    /// The flow to begin with [default: the conversation's, else autopilot]
    #[arg(long, value_name = "FLOW", value_parser = one_of::<Flow>(FLOWS))]
    act_mode: Option<Flow>,
    /// interactive asks before a command. yolo never asks [default: interactive]
    #[arg(long, value_name = "MODE", value_parser = one_of::<PermissionMode>("interactive or yolo"))]
    mode: Option<PermissionMode>,
    /// quiet, normal or debug [default: SALMONLOOP_UI_LOG_MODE, else config.json, else normal]
    #[arg(long, value_name = "MODE", value_parser = one_of::<LogMode>("quiet, normal or debug"))]
    log_mode: Option<LogMode>,
    #[arg(long, short, hide = true)]
    print: Option<String>,
    #[command(flatten)]
    config: ConfigArgs,
}

impl ChatArgs {
    /// Outside a git repo it has no clone, unless the options need one.
    pub fn launch(&self, context: &Context) -> Result<Launch> {
        let which = self.session.which();
        let root = match self.clone.open(context) {
            Ok(git) => Some(git.top()?.to_owned()),
            Err(error) if self.clone.is_given() || !matches!(which, Which::New) => return Err(error),
            Err(_) => None,
        };
        let mut flags = Config::of_variables(&context.env);
        flags.verify = self.no_verify.then(String::new).or(self.verify.clone());
        (flags.mode, flags.log_mode) = (self.mode, self.log_mode.or(flags.log_mode));
        let sources = self.config.sources(context, root.as_deref(), flags)?;
        let id = root.as_ref().map(|root| Conversation::find(&Conversation::folder(&context.home, root)?, &which));
        let (choice, clone) = (self.model.choice(), root.zip(id.transpose()?));
        Ok(Launch { sources, choice, clone, flow: self.act_mode, max_turns: MAX_TURNS })
    }
}

pub async fn run(context: &Context, args: ChatArgs) -> Result<()> {
    if args.print.is_some() {
        return Err(
            Error::usage("`-p` does one task and exits, so it does not go with `chat`.").hint("Leave out `chat`.")
        );
    }
    top::need_terminal(context, "zz chat", "use `zz run -p \"<task>\"`")?;
    let chat = args.launch(context)?;
    let root = chat.clone.as_ref().map(|(root, _)| root.as_path());
    let (mut app, setup) =
        (top::dashboard(context, &[], root).await?, chat.sources.setup(root, chat.sources.layers(root)?)?);
    app.worker.program.take_if(|_| args.model.is_given());
    let provider =
        Provider::choose(&chat.choice, &context.env, &setup.config).ok().filter(|_| app.worker.program.is_none());
    app.worker.model = provider.map(ModelSource::Provider);
    app.first_tab = if root.is_some() { Tab::Assist } else { Tab::Explore };
    let at = Surroundings { leeway: setup.leeway, ..context.surroundings()? };
    top::open(at, App { chat: Some(chat), ..app }).await
}

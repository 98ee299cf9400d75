//! `zz models`, and the flags that choose a model.

use super::context::Context;
use super::output::{or_blank, table};
use crate::error::Result;
use crate::provider::{Choice, Listed, Provider};

#[derive(clap::Args)]
pub struct ModelArgs {
    /// ollama, openai, gemini, groq or cloudflare [default: ZZ_PROVIDER, else config.json, else ollama]
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// The provider's name for the model [default: ZZ_MODEL, else config.json, else one that zz picks]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
}

impl ModelArgs {
    pub fn is_given(&self) -> bool {
        self.provider.is_some() || self.model.is_some()
    }

    pub fn provider(&self, context: &Context) -> Result<Provider> {
        Provider::choose(
            &Choice { provider: self.provider.clone(), model: self.model.clone() },
            &context.env,
            &context.config,
        )
    }
}

pub async fn run(context: &Context, args: ModelArgs) -> Result<()> {
    let models = args.provider(context)?.list_models().await.map_err(|failure| failure.error)?;
    let row = |model: &Listed| {
        let notes = [(model.default, "default"), (model.cloud, "runs in the cloud")];
        [
            crate::text::headline(&model.name, 100),
            or_blank(&model.size.map(|bytes| format!("{:.1} GB", bytes as f64 / 1e9))),
            or_blank(&model.tools.map(|calls_tools| if calls_tools { "by tools" } else { "whole files" })),
            notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| *note).collect::<Vec<_>>().join(", "),
        ]
    };
    let none = "The provider has no models. For Ollama, install one: `ollama pull gemma4`.";
    context.out.result(&models, |models| table(["MODEL", "SIZE", "EDITS", ""], models.iter().map(row), none))
}

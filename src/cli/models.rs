//! `zz models`, and the flags that choose a model.

use super::context::Context;
use super::output::{or_blank, table};
use crate::error::Result;
use crate::provider::{Choice, Listed, Provider};

#[derive(Clone, Default, clap::Args)]
pub struct ModelArgs {
    /// ollama, openai, anthropic, gemini, groq or cloudflare [default: ZZ_PROVIDER, else config.json, else ollama]
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// The provider's name for the model [default: ZZ_MODEL, else config.json, else one that zz picks]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The model to carry on with when the first cannot be had [default: ZZ_FALLBACK_MODEL, else config.json]
    #[arg(long, value_name = "NAME")]
    fallback_model: Option<String>,
    /// Its provider, if that is another [default: ZZ_FALLBACK_PROVIDER, else config.json]
    #[arg(long, value_name = "NAME")]
    fallback_provider: Option<String>,
}

impl ModelArgs {
    pub fn is_given(&self) -> bool {
        self.provider.is_some() || self.model.is_some()
    }

    pub fn provider(&self, context: &Context) -> Result<Provider> {
        Provider::choose(&self.choice(), &context.env, &context.config)
    }

    pub fn choice(&self) -> Choice {
        let Self { provider, model, fallback_model, fallback_provider } = self.clone();
        Choice { provider, model, fallback_provider, fallback_model }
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

//! The template that turns the messages of a chat into a prompt.

use std::collections::BTreeMap;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, Value};
use serde_json::Value as Json;

use crate::folder::Folder;
use crate::{Error, Result};

const FILE: &str = "chat_template.jinja";
const CONFIG: &str = "tokenizer_config.json";

/// The instructions that a template may run, so that a stranger's cannot hang.
const FUEL: u64 = 10_000_000;

pub(crate) struct Message {
    pub(crate) role: &'static str,
    pub(crate) content: String,
}

pub(crate) struct ChatTemplate {
    source: String,
    /// The special tokens, such as `bos_token`.
    variables: BTreeMap<String, Value>,
}

impl ChatTemplate {
    pub(crate) fn load(folder: &Folder) -> Result<Option<Self>> {
        let config: Json = folder.json(CONFIG)?.unwrap_or_default();
        let embedded = match &config["chat_template"] {
            Json::Array(named) => named
                .iter()
                .find(|entry| entry["name"] == "default")
                .and_then(|entry| entry["template"].as_str()),
            single => single.as_str(),
        };
        let Some(source) = folder.text(FILE)?.or(embedded.map(str::to_owned)) else {
            return Ok(None);
        };
        let tokens = config
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| key.ends_with("_token"));
        let variable = |(key, token): (&String, &Json)| {
            Some((
                key.clone(),
                token.as_str().or(token["content"].as_str())?.into(),
            ))
        };
        Ok(Some(Self {
            source: source.replace("\r\n", "\n"),
            variables: tokens.filter_map(variable).collect(),
        }))
    }

    /// The prompt for the assistant's next message.
    pub(crate) fn render(&self, messages: &[Message]) -> Result<String> {
        let message = |message: &Message| minijinja::context! { role => message.role, content => message.content.as_str() };
        let mut variables = self.variables.clone();
        variables.insert(
            "messages".into(),
            messages.iter().map(message).collect::<Vec<_>>().into(),
        );
        variables.insert("add_generation_prompt".into(), true.into());
        let prompt =
            environment().and_then(|environment| environment.render_str(&self.source, variables));
        prompt.map_err(|cause| {
            Error::Argument(format!(
                "the chat template fails: {}",
                cause.to_string().escape_debug()
            ))
        })
    }
}

/// What the authors of templates count on: the settings and functions of `transformers`.
fn environment() -> Result<Environment<'static>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(
        SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .build()?,
    );
    environment.set_fuel(Some(FUEL));
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    let refuse = |cause: String| minijinja::Error::new(ErrorKind::InvalidOperation, cause);
    environment.add_function("raise_exception", move |cause: String| {
        Err::<(), _>(refuse(cause))
    });
    environment.add_function("strftime_now", move |format: String| {
        jiff::fmt::strtime::format(format, &jiff::Zoned::now())
            .map_err(|cause| refuse(cause.to_string()))
    });
    Ok(environment)
}

//! A folder's model, ready to generate.

use std::fmt;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use enco::Options;

use crate::chat::ChatTemplate;
use crate::config::Config;
use crate::decoder::Networks;
use crate::folder::Folder;
use crate::speech::Features;
use crate::text::Tokenizer;
use crate::{Conversation, Result, Settings, Speech, Tokens, Transcript};

/// The networks, the tokeniser and the configuration of a language or speech model. Its clones and
/// all that it starts share one copy of the weights.
#[derive(Clone)]
pub struct Generator(pub(crate) Arc<Loaded>);

pub(crate) struct Loaded {
    pub(crate) path: PathBuf,
    pub(crate) config: Config,
    pub(crate) tokenizer: Tokenizer,
    pub(crate) template: Option<ChatTemplate>,
    pub(crate) networks: Arc<Networks>,
    /// If the encoder takes speech.
    pub(crate) features: Option<Features>,
}

impl Generator {
    /// Loads a folder with the default options. It is not needed afterwards.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(folder, &Options::default())
    }

    /// Loads a folder.
    pub fn load_with(folder: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let folder = Folder::open(folder.as_ref())?;
        let config = Config::read(&folder)?;
        let template = ChatTemplate::load(&folder)?;
        let load_networks = || Networks::load(&folder, &config, options);
        // A tokeniser takes as long to load as a small model. On one core it goes first, so that
        // the memory of its parser is free again for the weights.
        let (tokenizer, networks) = thread::scope(|scope| {
            let has_cores = thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
            let helper = has_cores
                .then(|| {
                    thread::Builder::new()
                        .spawn_scoped(scope, load_networks)
                        .ok()
                })
                .flatten();
            let tokenizer = Tokenizer::load(&folder)?;
            let networks = match helper {
                Some(helper) => helper.join().unwrap_or_else(|panic| resume_unwind(panic))?,
                None => load_networks()?,
            };
            Ok::<_, crate::Error>((tokenizer, networks))
        })?;
        let features = networks
            .takes_speech()
            .then(|| Features::load(&folder))
            .transpose()?;
        Ok(Self(Arc::new(Loaded {
            path: folder.0,
            config,
            tokenizer,
            template,
            networks: Arc::new(networks),
            features,
        })))
    }

    /// A new conversation, with an empty cache.
    pub fn conversation(&self) -> Conversation {
        Conversation::new(self.clone())
    }

    /// The same on tokens alone.
    pub fn tokens(&self) -> Tokens {
        Tokens::new(self.clone())
    }

    /// Starts to write down a sound of any length, given as samples of one channel from -1 to 1.
    pub fn transcribe(
        &self,
        samples: &[f32],
        rate: u32,
        speech: &Speech,
        settings: &Settings,
    ) -> Result<Transcript> {
        Transcript::new(self.clone(), samples, rate, speech, settings)
    }

    /// The tokens of a text, with the special ones that the tokeniser adds.
    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        self.0.tokenizer.encode(text, true)
    }

    /// Whether it [transcribes](Self::transcribe). Such a model takes no prompts.
    pub fn takes_speech(&self) -> bool {
        self.0.features.is_some()
    }

    /// The most tokens that a prompt and its continuation can have, if the folder says so.
    pub fn context(&self) -> Option<usize> {
        self.0.config.context
    }
}

impl fmt::Debug for Generator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Generator").field(&self.0.path).finish()
    }
}

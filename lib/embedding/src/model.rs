//! From texts to tokens, through the encoder, to one vector a text.

use ndarray::{ArrayView2, Axis, s};
use tokenizers::{PostProcessor, Tokenizer, TruncationParams};

use crate::bert::Bert;
use crate::folder::{Pooling, TOKENIZER, WEIGHTS};
use crate::weights::Weights;
use crate::{Error, Folder};

/// Texts are encoded together until they have this many tokens. More would gain no speed, and cost memory.
const BATCH_TOKENS: usize = 256;

/// What a text is for. Some models are told.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It searches.
    Query,
    /// It is searched.
    Document,
}

/// A model in memory. Any number of threads may use it at once.
pub struct Model {
    folder: Folder,
    tokenizer: Tokenizer,
    bert: Bert,
}

impl Folder {
    /// Reads the weights into memory. It blocks.
    pub fn load(&self) -> Result<Model, Error> {
        let file = self.path.join(WEIGHTS);
        let bytes = std::fs::read(&file).map_err(|error| Error::of_file(&file, error))?;
        let bert = Bert::new(&self.shape, &Weights::parse(&file, &bytes)?)?;
        Ok(Model { tokenizer: load_tokenizer(self)?, bert, folder: self.clone() })
    }
}

impl Model {
    /// A vector for each text, to be compared by cosine: it is not scaled to length 1.
    ///
    /// A text is cut at the model's own length. This blocks for milliseconds a text.
    pub fn embed(&self, role: Role, texts: &[impl AsRef<str>]) -> Result<Vec<Vec<f32>>, Error> {
        let mut vectors = Vec::with_capacity(texts.len());
        let mut texts = texts.iter().peekable();
        while texts.peek().is_some() {
            let (mut tokens, mut batch) = (Vec::new(), Vec::new());
            while let Some(text) = texts.next_if(|_| tokens.len() < BATCH_TOKENS) {
                let start = tokens.len();
                tokens.extend(self.tokens(role, text.as_ref())?);
                batch.push(start..tokens.len());
            }
            let rows = self.bert.encode(&tokens, &batch)?;
            vectors.extend(batch.into_iter().map(|text| self.pool(rows.slice(s![text, ..]))));
        }
        Ok(vectors)
    }

    fn tokens(&self, role: Role, text: &str) -> Result<Vec<u32>, Error> {
        let prompt = match role {
            Role::Query => &self.folder.query_prompt,
            Role::Document => &self.folder.document_prompt,
        };
        let text = format!("{prompt}{text}");
        let text = if self.folder.lowercases { text.to_lowercase() } else { text };
        let encoding = self.tokenizer.encode_fast(text.trim(), true);
        Ok(encoding
            .map_err(|error| Error::of_file(&self.folder.path.join(TOKENIZER), error))?
            .get_ids()
            .into())
    }

    fn pool(&self, rows: ArrayView2<f32>) -> Vec<f32> {
        let pooled = match self.folder.pooling {
            Pooling::First => rows.outer_iter().next().map(|row| row.to_owned()),
            Pooling::Max => Some(rows.fold_axis(Axis(0), f32::MIN, |largest, part| largest.max(*part))),
            Pooling::Mean => rows.mean_axis(Axis(0)),
        };
        pooled.map_or_else(|| vec![0.0; rows.ncols()], |vector| vector.to_vec())
    }
}

/// The file's own padding and length are those of training, and give way to the model's settings.
fn load_tokenizer(folder: &Folder) -> Result<Tokenizer, Error> {
    let file = folder.path.join(TOKENIZER);
    let mut tokenizer = Tokenizer::from_file(&file).map_err(|error| Error::of_file(&file, error))?;
    let markers = tokenizer.get_post_processor().map_or(0, |processor| processor.added_tokens(false));
    if folder.max_tokens <= markers {
        return Err(Error::of_file(&folder.path, "max_seq_length leaves no room for a word; raise it"));
    }
    let truncation = TruncationParams { max_length: folder.max_tokens, ..TruncationParams::default() };
    tokenizer
        .with_padding(None)
        .with_truncation(Some(truncation))
        .map_err(|error| Error::of_file(&file, error))?;
    Ok(tokenizer)
}

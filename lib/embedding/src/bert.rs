//! BERT's encoder. Every shape is checked on loading, so the arithmetic cannot meet a mismatch.
//!
//! The texts of a batch are stacked, one row a token and with no padding. Only attention looks at other rows,
//! and it runs on each text apart, so a vector does not depend on the rest of its batch.
//!
//! It is written here because candle, the well-kept library that runs BERT in Rust alone, adds about four minutes of
//! CPU to a cold release build, which is two minutes on two cores. ONNX Runtime needs a native library at run time.

use std::f32::consts::FRAC_1_SQRT_2;
use std::num::NonZeroUsize;
use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, ArrayViewMut1, s};
use serde::Deserialize;

use crate::Error;
use crate::weights::Weights;

/// From `config.json`.
#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Shape {
    pub(crate) hidden_size: NonZeroUsize,
    pub(crate) num_attention_heads: NonZeroUsize,
    pub(crate) max_position_embeddings: usize,
    num_hidden_layers: usize,
    intermediate_size: usize,
    vocab_size: usize,
    type_vocab_size: NonZeroUsize,
    layer_norm_eps: f32,
}

pub(crate) struct Bert {
    words: Array2<f32>,
    /// With the vector of the first token type added, which every token has.
    positions: Array2<f32>,
    norm: Norm,
    layers: Vec<Layer>,
}

impl Bert {
    pub(crate) fn new(shape: &Shape, weights: &Weights) -> Result<Self, Error> {
        let table = |name, rows| {
            weights.get(&format!("embeddings.{name}_embeddings.weight"), (rows, shape.hidden_size.get()))
        };
        let token_types = table("token_type", shape.type_vocab_size.get())?;
        let layer = |index| Layer::new(shape, weights, &format!("encoder.layer.{index}"));
        Ok(Self {
            words: table("word", shape.vocab_size)?,
            positions: table("position", shape.max_position_embeddings)? + token_types.row(0),
            norm: Norm::new(shape, weights, "embeddings")?,
            layers: (0..shape.num_hidden_layers).map(layer).collect::<Result<_, _>>()?,
        })
    }

    /// A row for each token. `texts` are the ranges of `tokens` that belong together.
    pub(crate) fn encode(&self, tokens: &[u32], texts: &[Range<usize>]) -> Result<Array2<f32>, Error> {
        let mut rows = Array2::zeros((tokens.len(), self.words.ncols()));
        let positions = texts.iter().flat_map(|text| 0..text.len());
        for ((mut row, token), position) in rows.rows_mut().into_iter().zip(tokens).zip(positions) {
            if *token as usize >= self.words.nrows() || position >= self.positions.nrows() {
                return Err(Error("tokenizer.json belongs to another model than the weights do".into()));
            }
            row.assign(&self.words.row(*token as usize));
            row += &self.positions.row(position);
        }
        Ok(self.layers.iter().fold(self.norm.apply(rows), |rows, layer| layer.apply(&rows, texts)))
    }
}

struct Layer {
    head_size: usize,
    query: Linear,
    key: Linear,
    value: Linear,
    join_heads: Linear,
    attention_norm: Norm,
    widen: Linear,
    narrow: Linear,
    output_norm: Norm,
}

impl Layer {
    fn new(shape: &Shape, weights: &Weights, name: &str) -> Result<Self, Error> {
        let (hidden, wide) = (shape.hidden_size.get(), shape.intermediate_size);
        let linear = |part, inputs, outputs| Linear::new(weights, &format!("{name}.{part}"), inputs, outputs);
        Ok(Self {
            head_size: hidden / shape.num_attention_heads,
            query: linear("attention.self.query", hidden, hidden)?,
            key: linear("attention.self.key", hidden, hidden)?,
            value: linear("attention.self.value", hidden, hidden)?,
            join_heads: linear("attention.output.dense", hidden, hidden)?,
            attention_norm: Norm::new(shape, weights, &format!("{name}.attention.output"))?,
            widen: linear("intermediate.dense", hidden, wide)?,
            narrow: linear("output.dense", wide, hidden)?,
            output_norm: Norm::new(shape, weights, &format!("{name}.output"))?,
        })
    }

    fn apply(&self, rows: &Array2<f32>, texts: &[Range<usize>]) -> Array2<f32> {
        let attended = self.attention_norm.apply(self.join_heads.apply(&self.attend(rows, texts)) + rows);
        let widened = self.widen.apply(&attended).mapv_into(gelu);
        self.output_norm.apply(self.narrow.apply(&widened) + attended)
    }

    fn attend(&self, rows: &Array2<f32>, texts: &[Range<usize>]) -> Array2<f32> {
        let queries = self.query.apply(rows) / (self.head_size as f32).sqrt();
        let (keys, values) = (self.key.apply(rows), self.value.apply(rows));
        let mut attended = Array2::zeros(rows.dim());
        for text in texts {
            for head in (0..rows.ncols()).step_by(self.head_size) {
                let part = s![text.clone(), head..head + self.head_size];
                let mut shares = queries.slice(part).dot(&keys.slice(part).t());
                shares.rows_mut().into_iter().for_each(softmax);
                general_mat_mul(1.0, &shares, &values.slice(part), 0.0, &mut attended.slice_mut(part));
            }
        }
        attended
    }
}

struct Linear {
    /// A row for each input: the file's transpose, which multiplies faster.
    weight: Array2<f32>,
    bias: Array1<f32>,
}

impl Linear {
    fn new(weights: &Weights, name: &str, inputs: usize, outputs: usize) -> Result<Self, Error> {
        let weight = weights.get(&format!("{name}.weight"), (outputs, inputs))?;
        let bias = weights.get(&format!("{name}.bias"), outputs)?;
        Ok(Self { weight: weight.t().as_standard_layout().into_owned(), bias })
    }

    fn apply(&self, rows: &Array2<f32>) -> Array2<f32> {
        rows.dot(&self.weight) + &self.bias
    }
}

struct Norm {
    scale: Array1<f32>,
    shift: Array1<f32>,
    epsilon: f32,
}

impl Norm {
    fn new(shape: &Shape, weights: &Weights, name: &str) -> Result<Self, Error> {
        let vector = |part| weights.get(&format!("{name}.LayerNorm.{part}"), shape.hidden_size.get());
        Ok(Self { scale: vector("weight")?, shift: vector("bias")?, epsilon: shape.layer_norm_eps })
    }

    fn apply(&self, mut rows: Array2<f32>) -> Array2<f32> {
        let width = rows.ncols() as f32;
        for mut row in rows.rows_mut() {
            row -= row.sum() / width;
            row *= (row.dot(&row) / width + self.epsilon).sqrt().recip();
        }
        rows * &self.scale + &self.shift
    }
}

fn gelu(x: f32) -> f32 {
    0.5 * x * (1.0 + libm::erff(x * FRAC_1_SQRT_2))
}

fn softmax(mut row: ArrayViewMut1<f32>) {
    let largest = row.fold(f32::MIN, |largest, score| largest.max(*score));
    row.mapv_inplace(|score| (score - largest).exp());
    row /= row.sum();
}

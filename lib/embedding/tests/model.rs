//! A tiny model with arbitrary weights. tests/interop/embeddings compares a real one with ONNX Runtime.
#![expect(clippy::unwrap_used, reason = "a test's set-up")]

use reach_embedding::{Error, Folder, Role};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use tempfile::TempDir;

const WIDTH: usize = 8;

struct Tiny(TempDir);

impl Tiny {
    fn new(layers: usize) -> Self {
        let tiny = Self(TempDir::new().unwrap());
        std::fs::create_dir(tiny.0.path().join("1_Pooling")).unwrap();
        let module =
            |path, class| json!({"path": path, "type": format!("sentence_transformers.models.{class}")});
        let marker = |id| json!({"id": id, "type_id": 0});
        let files = json!({
            "modules.json": [module("", "Transformer"), module("1_Pooling", "Pooling")],
            "1_Pooling/config.json": {"pooling_mode_mean_tokens": true, "pooling_mode_cls_token": false},
            "config.json": {
                "model_type": "bert", "hidden_size": WIDTH, "num_attention_heads": 2, "num_hidden_layers": layers,
                "intermediate_size": WIDTH, "vocab_size": WIDTH, "type_vocab_size": WIDTH,
                "max_position_embeddings": WIDTH, "layer_norm_eps": 1e-12,
            },
            "tokenizer.json": {
                "model": {"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "^": 1, "a": 2, "b": 3, "c": 4, "stray": 99}},
                "pre_tokenizer": {"type": "Whitespace"},
                "post_processor": {
                    "type": "TemplateProcessing", "pair": [], "single": [{"SpecialToken": marker("^")}, {"Sequence": marker("A")}],
                    "special_tokens": {"^": {"id": "^", "ids": [1], "tokens": ["^"]}},
                },
            },
        });
        files.as_object().unwrap().iter().for_each(|(name, content)| tiny.write(name, content.clone()));
        tiny.write_weights(Dtype::F32);
        tiny
    }

    fn write(&self, name: &str, content: Value) {
        std::fs::write(self.0.path().join(name), content.to_string()).unwrap();
    }

    fn set(&self, name: &str, key: &str, value: Value) {
        let text = std::fs::read_to_string(self.0.path().join(name)).unwrap_or("{}".into());
        let mut content: Value = serde_json::from_str(&text).unwrap();
        content[key] = value;
        self.write(name, content);
    }

    /// Multiples of 1/16, which every type holds exactly.
    fn write_weights(&self, kind: Dtype) {
        let tables = ["word", "position", "token_type"]
            .map(|name| (format!("embeddings.{name}_embeddings.weight"), 2));
        let linears = [
            "attention.self.query",
            "attention.self.key",
            "attention.self.value",
            "attention.output.dense",
            "intermediate.dense",
            "output.dense",
        ];
        let linears = linears.map(|name| (format!("encoder.layer.0.{name}"), 2));
        let norms = ["embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"];
        let norms = norms.map(|name| (format!("{name}.LayerNorm"), 1));
        let with_bias = |(name, rank)| [(format!("{name}.weight"), rank), (format!("{name}.bias"), 1)];
        let mut seed = 1_u32;
        let mut next = || {
            seed = seed * 75 % 65_537;
            let number = (seed % 33) as f32 / 16.0 - 1.0;
            match kind {
                Dtype::F16 => half::f16::from_f32(number).to_le_bytes().to_vec(),
                Dtype::BF16 => half::bf16::from_f32(number).to_le_bytes().to_vec(),
                _ => number.to_le_bytes().to_vec(),
            }
        };
        let all = tables.into_iter().chain(linears.into_iter().chain(norms).flat_map(with_bias));
        let tensors: Vec<(String, u32, Vec<u8>)> = all
            .map(|(name, rank)| (name, rank, (0..WIDTH.pow(rank)).flat_map(|_| next()).collect()))
            .collect();
        let views = tensors.iter().map(|(name, rank, bytes)| {
            (name, TensorView::new(kind, vec![WIDTH; *rank as usize], bytes).unwrap())
        });
        safetensors::serialize_to_file(views, None, &self.0.path().join("model.safetensors")).unwrap();
    }

    fn embed(&self, role: Role, texts: &[&str]) -> Result<Vec<Vec<f32>>, Error> {
        Folder::open(self.0.path())?.load()?.embed(role, texts)
    }

    fn vector(&self, text: &str) -> Vec<f32> {
        self.embed(Role::Query, &[text]).unwrap().remove(0)
    }
}

fn are_close(left: &[f32], right: &[f32]) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(left, right)| (left - right).abs() < 1e-4)
}

#[test]
fn a_vector_depends_on_its_text_and_not_on_its_batch() {
    let tiny = Tiny::new(1);
    let texts = ["a b c", "", "c b a", "b"];
    let alone = texts.map(|text| tiny.vector(text));
    let together = tiny.embed(Role::Query, &texts.repeat(60)).unwrap();
    assert_eq!(together.len(), 240);
    assert!(together.iter().zip(alone.iter().cycle()).all(|(left, right)| are_close(left, right)));
    assert!(!are_close(&alone[0], &alone[2]));
}

/// With no layer, a token's row does not depend on the others, so each pooling can be worked out from the mean.
#[test]
fn pooling_is_the_models_own() {
    let tiny = Tiny::new(0);
    let (first, mean) = (tiny.vector(""), tiny.vector("a"));
    let largest: Vec<f32> =
        first.iter().zip(&mean).map(|(first, mean)| first.max(2.0 * mean - first)).collect();
    for (settings, pooled) in
        [(json!({"pooling_mode_cls_token": true}), first), (json!({"pooling_mode": "max"}), largest)]
    {
        tiny.write("1_Pooling/config.json", settings);
        assert!(are_close(&tiny.vector("a"), &pooled) && !are_close(&mean, &pooled));
    }
}

#[test]
fn length_case_and_prompts_are_the_models_own() {
    let tiny = Tiny::new(1);
    let (short, long) = (tiny.vector("a b"), tiny.vector("a b a b a b a"));
    tiny.set("tokenizer_config.json", "model_max_length", json!(1e30));
    assert_eq!(tiny.vector(&"a b ".repeat(50)), long, "cut at the last position");
    tiny.write("sentence_bert_config.json", json!({"max_seq_length": 3, "do_lower_case": true}));
    assert_eq!(tiny.vector("A B C"), short);
    tiny.write("config_sentence_transformers.json", json!({"prompts": {"query": "a ", "document": ""}}));
    assert_eq!(tiny.vector("b"), short);
    assert_eq!(tiny.embed(Role::Document, &["a b"]).unwrap(), [short]);
}

#[test]
fn half_precision_weights_are_read() {
    let tiny = Tiny::new(1);
    let exact = tiny.vector("a b");
    for kind in [Dtype::F16, Dtype::BF16] {
        tiny.write_weights(kind);
        assert_eq!(tiny.vector("a b"), exact);
    }
}

#[test]
fn what_it_cannot_run_is_refused_by_name() {
    for (file, key, value, told) in [
        ("config.json", "model_type", json!("mpnet"), r#""mpnet" is not supported; use a"#),
        ("config.json", "hidden_act", json!("relu"), r#""relu" is not supported"#),
        ("config.json", "num_attention_heads", json!(0), "config.json"),
        ("config.json", "num_attention_heads", json!(3), "not a multiple"),
        ("config.json", "vocab_size", json!(9), "config.json makes it [9, 8]"),
        (
            "config.json",
            "num_hidden_layers",
            json!(u64::MAX),
            "layer.1.attention.self.query.weight is missing",
        ),
        ("1_Pooling/config.json", "pooling_mode_lasttoken", json!(true), "lasttoken"),
        ("sentence_bert_config.json", "max_seq_length", json!(0), "no room"),
    ] {
        let tiny = Tiny::new(1);
        tiny.set(file, key, value);
        let error = tiny.embed(Role::Query, &["a"]).unwrap_err().to_string();
        assert!(error.contains(told), "{error}");
    }
    let tiny = Tiny::new(1);
    let error = |text| tiny.embed(Role::Query, &[text]).unwrap_err().to_string();
    assert!(error("stray").contains("another model"));
    tiny.write("model.safetensors", json!("a pointer, as git leaves without LFS"));
    assert!(error("a").contains("download it again"));
    std::fs::remove_file(tiny.0.path().join("model.safetensors")).unwrap();
    assert!(error("a").contains("model.safetensors: no such file"));
    tiny.write("modules.json", json!([{"path": "", "type": "sentence_transformers.models.StaticEmbedding"}]));
    assert!(error("a").contains("StaticEmbedding is not supported"));
}

//! Tensors from a safetensors file, each checked against the shape that the model's settings give it.

use std::path::Path;

use ndarray::{Array, Dimension, IntoDimension};
use safetensors::{Dtype, SafeTensors};

use crate::Error;

pub(crate) struct Weights<'a> {
    file: &'a Path,
    tensors: SafeTensors<'a>,
}

impl<'a> Weights<'a> {
    pub(crate) fn parse(file: &'a Path, bytes: &'a [u8]) -> Result<Self, Error> {
        let damaged = |error| Error::of_file(file, format!("not whole weights ({error}); download it again"));
        Ok(Self { file, tensors: SafeTensors::deserialize(bytes).map_err(damaged)? })
    }

    pub(crate) fn get<D: Dimension>(
        &self,
        name: &str,
        shape: impl IntoDimension<Dim = D>,
    ) -> Result<Array<f32, D>, Error> {
        let fault = |problem: String| Error::of_file(self.file, format!("{name} {problem}"));
        let tensor = self.tensors.tensor(name).map_err(|_| fault("is missing".into()))?;
        let shape = shape.into_dimension();
        if tensor.shape() != shape.slice() {
            return Err(fault(format!(
                "is {:?}, but config.json makes it {:?}",
                tensor.shape(),
                shape.slice()
            )));
        }
        let numbers = match tensor.dtype() {
            Dtype::F32 => decode(tensor.data(), f32::from_le_bytes),
            Dtype::F16 => decode(tensor.data(), |bytes| half::f16::from_le_bytes(bytes).to_f32()),
            Dtype::BF16 => decode(tensor.data(), |bytes| half::bf16::from_le_bytes(bytes).to_f32()),
            other => return Err(fault(format!("is {other}; use weights that are not quantised"))),
        };
        Array::from_shape_vec(shape, numbers).map_err(|error| fault(error.to_string()))
    }
}

fn decode<const WIDTH: usize>(bytes: &[u8], number: impl Fn([u8; WIDTH]) -> f32) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(number).collect()
}

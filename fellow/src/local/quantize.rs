//! Converts a model's safetensors to the quantized file that is cached.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use candle_core::{
    DType, Device, Tensor,
    quantized::{GgmlDType, QStorage, QTensor, gguf_file},
};
use rayon::{iter::ParallelIterator, slice::ParallelSlice};
use safetensors::{Dtype, tensor::Metadata};

use super::{
    architecture::Architecture,
    files::{self, cannot_read},
    llama::{Weight, weights},
    progress::{LocalProgress, Observer},
    worker::Interest,
};
use crate::error::{BoxError, Error};

const ROWS_PER_JOB: usize = 64;

/// One safetensors file. It is read piece by piece: a memory map would need `unsafe`, and would
/// count the whole file as memory in use.
struct Shard {
    path: PathBuf,
    file: File,
    tensors: Metadata,
    data_start: u64,
}

/// A model's weights in their smaller form, by name.
pub(super) struct Quantized(Vec<(String, QTensor)>);

pub(super) fn convert(
    folder: &Path,
    architecture: &Architecture,
    observer: &Observer,
    interest: &Interest,
) -> Result<Quantized, Error> {
    let paths = files::weight_files(folder)?
        .into_iter()
        .map(|name| folder.join(name));
    let shards = paths.map(|path| Shard::open(&path).map_err(cannot_read(&path)));
    let mut shards = shards.collect::<Result<Vec<_>, _>>()?;

    let weights = weights(architecture);
    let mut converted = Vec::new();
    for Weight { name, shape } in &weights {
        observer(LocalProgress::Quantizing {
            done: converted.len(),
            total: weights.len(),
        });
        interest.check()?;
        let shard = shards
            .iter_mut()
            .find(|shard| shard.tensors.info(name).is_some());
        let shard = shard.ok_or_else(|| Error::setup(format!("the model has no tensor {name}")))?;
        converted.push(
            shard
                .quantize(name, shape)
                .map_err(cannot_read(&shard.path))?,
        );
    }
    observer(LocalProgress::Quantizing {
        done: converted.len(),
        total: weights.len(),
    });
    Ok(Quantized(
        weights
            .into_iter()
            .map(|weight| weight.name)
            .zip(converted)
            .collect(),
    ))
}

impl Quantized {
    pub(super) fn save(self, target: &Path) -> io::Result<()> {
        let tensors: Vec<_> = self
            .0
            .iter()
            .map(|(name, tensor)| (name.as_str(), tensor))
            .collect();
        let mut file = BufWriter::new(File::create(target)?);
        gguf_file::write(&mut file, &[], &tensors).map_err(io::Error::other)?;
        file.into_inner()?.sync_all()
    }
}

/// On x86, candle has tiled kernels for every AVX2 processor only for Q4K and Q6K, which read a
/// prompt about seven times as fast as Q8_0. It holds a second, tiled copy of such weights, so Q6K
/// throughout would not fit in 4 GB: the two inputs of the feed-forward block take the fewer bits.
fn format_for(name: &str, shape: &[usize]) -> GgmlDType {
    let &[_, columns] = shape else {
        return GgmlDType::F32;
    };
    let widens = name.contains("gate_proj") || name.contains("up_proj");
    let preferred = if widens {
        GgmlDType::Q4K
    } else {
        GgmlDType::Q6K
    };
    let fits = |format: &GgmlDType| columns.is_multiple_of(format.block_size());
    [preferred, GgmlDType::Q8_0]
        .into_iter()
        .find(fits)
        .unwrap_or(GgmlDType::F32)
}

impl Shard {
    fn open(path: &Path) -> Result<Self, BoxError> {
        let mut file = File::open(path)?;
        let size = file.metadata()?.len();
        let mut length = [0; 8];
        file.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        let data_start = length.checked_add(8).filter(|&start| start <= size);
        let data_start = data_start.ok_or("it is not a safetensors file")?;
        let header = BufReader::new(Read::take(&file, length));
        let tensors: Metadata = serde_json::from_reader(header)?;
        if tensors.data_len() as u64 != size - data_start {
            return Err("it is not of the size that its header states".into());
        }
        Ok(Self {
            path: path.to_owned(),
            file,
            tensors,
            data_start,
        })
    }

    fn quantize(&mut self, name: &str, shape: &[usize]) -> Result<QTensor, BoxError> {
        let info = self.tensors.info(name).filter(|info| info.shape == shape);
        let info = info.ok_or_else(|| format!("{name} is not of the shape {shape:?}"))?;
        let stored = match info.dtype {
            Dtype::BF16 => DType::BF16,
            Dtype::F16 => DType::F16,
            Dtype::F32 => DType::F32,
            other => return Err(format!("{name} has the unsupported type {other:?}").into()),
        };
        let (start, end) = info.data_offsets;
        let mut bytes = vec![0; end - start];
        self.file
            .seek(SeekFrom::Start(self.data_start + start as u64))?;
        self.file.read_exact(&mut bytes)?;

        let format = format_for(name, shape);
        let job_bytes = shape.last().unwrap_or(&1) * stored.size_in_bytes() * ROWS_PER_JOB;
        let jobs = bytes.par_chunks(job_bytes).map(|rows| {
            let count = rows.len() / stored.size_in_bytes();
            let rows = Tensor::from_raw_buffer(rows, stored, &[count], &Device::Cpu)?;
            Ok(QTensor::quantize(&rows, format)?.data()?.into_owned())
        });
        let blocks: candle_core::Result<Vec<_>> =
            candle_core::utils::with_threadpool(|| jobs.collect());
        let storage = QStorage::from_data(blocks?.concat().into(), &Device::Cpu, format)?;
        Ok(QTensor::new(storage, shape)?)
    }
}

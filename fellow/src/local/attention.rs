//! Causal attention over a cache of keys and values.

use candle_core::{DType, Device, Result, Tensor};
use candle_nn::{ops::softmax_last_dim, rotary_emb::rope};

use super::architecture::Architecture;

/// The cache grows by this many positions, so that a short conversation takes little memory.
const GROWTH: usize = 256;
const CACHE_TYPE: DType = DType::F16;

/// One layer's attention. Its caches have the shape (key heads, positions, head size).
pub(super) struct Attention {
    keys: Tensor,
    values: Tensor,
}

/// Where a batch of tokens stands in the conversation. It is the same for every layer.
pub(super) struct Positions {
    start: usize,
    count: usize,
    cosines: Tensor,
    sines: Tensor,
    /// Added to the scores, it hides from each token those after it.
    mask: Tensor,
}

impl Positions {
    pub(super) fn new(architecture: &Architecture, start: usize, count: usize) -> Result<Self> {
        let end = start + count;
        let pairs = architecture.head_size() / 2;
        let base = architecture.rope_base();
        let angles = (start..end).flat_map(|position| {
            (0..pairs).map(move |pair| position as f64 / base.powf(pair as f64 / pairs as f64))
        });
        let angles = Tensor::from_iter(angles, &Device::Cpu)?.reshape((count, pairs))?;
        let mask = (start..end).flat_map(|position| {
            (0..end).map(move |seen| {
                if seen <= position {
                    0.0
                } else {
                    f32::NEG_INFINITY
                }
            })
        });
        Ok(Self {
            start,
            count,
            cosines: angles.cos()?.to_dtype(DType::F32)?,
            sines: angles.sin()?.to_dtype(DType::F32)?,
            mask: Tensor::from_iter(mask, &Device::Cpu)?.reshape((count, end))?,
        })
    }

    fn rotate(&self, heads: &Tensor) -> Result<Tensor> {
        rope(&heads.unsqueeze(0)?, &self.cosines, &self.sines)?.squeeze(0)
    }
}

impl Attention {
    pub(super) fn new(architecture: &Architecture) -> Result<Self> {
        let shape = (architecture.key_heads(), 1, architecture.head_size());
        let empty = || Tensor::zeros(shape, CACHE_TYPE, &Device::Cpu);
        Ok(Self {
            keys: empty()?,
            values: empty()?,
        })
    }

    /// Each argument, and the result, has one row for each token.
    pub(super) fn attend(
        &mut self,
        queries: &Tensor,
        keys: &Tensor,
        values: &Tensor,
        positions: &Positions,
    ) -> Result<Tensor> {
        let &Positions { start, count, .. } = positions;
        let end = start + count;
        let (key_heads, _, head_size) = self.keys.dims3()?;
        let by_head = |rows: &Tensor| {
            rows.reshape((count, (), head_size))?
                .transpose(0, 1)?
                .contiguous()
        };

        let keys = store(&mut self.keys, &positions.rotate(&by_head(keys)?)?, start)?;
        let values = store(&mut self.values, &by_head(values)?, start)?;
        let queries = (positions.rotate(&by_head(queries)?)? / (head_size as f64).sqrt())?;
        // The query heads that share a key head are stacked, so that the cache is never copied.
        let queries = queries
            .reshape((key_heads, (), head_size))?
            .to_dtype(CACHE_TYPE)?;

        let scores = queries
            .matmul(&keys.t()?)?
            .to_dtype(DType::F32)?
            .reshape(((), count, end))?;
        let shares = softmax_last_dim(&scores.broadcast_add(&positions.mask)?)?;
        let shares = shares.reshape((key_heads, (), end))?.to_dtype(CACHE_TYPE)?;
        let mixed = shares.matmul(&values)?.to_dtype(DType::F32)?;
        mixed
            .reshape(((), count, head_size))?
            .transpose(0, 1)?
            .reshape((count, ()))
    }
}

/// Writes `new` into the cache from `start` on, and returns the cache up to the end of it.
fn store(cache: &mut Tensor, new: &Tensor, start: usize) -> Result<Tensor> {
    let (heads, capacity, head_size) = cache.dims3()?;
    let end = start + new.dim(1)?;
    if end > capacity {
        let shape = (heads, end.next_multiple_of(GROWTH), head_size);
        let grown = Tensor::zeros(shape, CACHE_TYPE, &Device::Cpu)?;
        grown.slice_set(cache, 1, 0)?;
        *cache = grown;
    }
    cache.slice_set(&new.to_dtype(CACHE_TYPE)?, 1, start)?;
    cache.narrow(1, 0, end)
}

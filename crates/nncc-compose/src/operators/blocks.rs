//! Moves between space and depth or batch. Each is a transposition between two reshapes.
//!
//! A block that does not divide its axis leaves the first reshape short of elements, and fails
//! there.

use nncc_core::Build;
use nncc_core::op::FeatureLayout;

use crate::{END, Expr};

/// How the square blocks of an image become channels.
#[derive(Clone, Copy, Debug)]
pub struct Blocks {
    /// The length of a block's side, from 1 to `i32::MAX`.
    pub side: i64,
    /// Of the input and the output.
    pub layout: FeatureLayout,
    /// Whether the channel counts slower than the place in the block, as in PyTorch's pixel
    /// shuffle.
    pub channel_major: bool,
}

/// The axes of an image whose blocks are split off.
#[derive(Clone, Copy, PartialEq)]
enum Axis {
    Image,
    Channel,
    Row,
    Column,
    RowInBlock,
    ColumnInBlock,
}

impl Blocks {
    /// Moves each block into the channels of one pixel.
    pub fn space_to_depth<B: Build>(self, x: Expr<'_, B>) -> Expr<'_, B> {
        let [images, channels, rows, columns] = self.lengths(x);
        let lengths = [images, channels, rows / self.side, columns / self.side];
        self.rearrange(x, lengths, &self.in_space(), &self.in_depth())
    }

    /// The inverse of [`space_to_depth`](Self::space_to_depth).
    pub fn depth_to_space<B: Build>(self, x: Expr<'_, B>) -> Expr<'_, B> {
        let [images, channels, rows, columns] = self.lengths(x);
        let lengths = [images, channels / (self.side * self.side), rows, columns];
        self.rearrange(x, lengths, &self.in_depth(), &self.in_space())
    }

    /// The images, channels, rows and columns.
    fn lengths<B: Build>(self, x: Expr<'_, B>) -> [Expr<'_, B>; 4] {
        let lengths = x.lengths(4);
        let first_spatial = self.layout.spatial_axes(4).start;
        [
            0,
            self.layout.channel_axis(4),
            first_spatial,
            first_spatial + 1,
        ]
        .map(|axis| lengths[axis])
    }

    /// What each of the four axes is made of, while the blocks lie in space.
    fn in_space(self) -> [Vec<Axis>; 4] {
        self.laid_out(
            vec![Axis::Channel],
            vec![Axis::Row, Axis::RowInBlock],
            vec![Axis::Column, Axis::ColumnInBlock],
        )
    }

    /// The same while they lie in the channels.
    fn in_depth(self) -> [Vec<Axis>; 4] {
        let mut channels = vec![Axis::RowInBlock, Axis::ColumnInBlock];
        channels.insert(if self.channel_major { 0 } else { 2 }, Axis::Channel);
        self.laid_out(channels, vec![Axis::Row], vec![Axis::Column])
    }

    fn laid_out(self, channels: Vec<Axis>, rows: Vec<Axis>, columns: Vec<Axis>) -> [Vec<Axis>; 4] {
        match self.layout {
            FeatureLayout::ChannelsFirst => [vec![Axis::Image], channels, rows, columns],
            FeatureLayout::ChannelsLast => [vec![Axis::Image], rows, columns, channels],
        }
    }

    fn rearrange<'c, B: Build>(
        self,
        x: Expr<'c, B>,
        [images, channels, rows, columns]: [Expr<'c, B>; 4],
        from: &[Vec<Axis>; 4],
        into: &[Vec<Axis>; 4],
    ) -> Expr<'c, B> {
        let length = |axis: &Axis| match axis {
            Axis::Image => images,
            Axis::Channel => channels,
            Axis::Row => rows,
            Axis::Column => columns,
            Axis::RowInBlock | Axis::ColumnInBlock => x.composer.list(self.side),
        };
        let from = from.concat();
        let split: Vec<_> = from.iter().map(length).collect();
        let position = |axis: &Axis| from.iter().position(|other| other == axis);
        let order: Vec<_> = into.iter().flatten().filter_map(position).collect();
        let product = |parts: &Vec<Axis>| {
            parts[1..]
                .iter()
                .fold(length(&parts[0]), |all, part| all * length(part))
        };
        let joined: Vec<_> = into.iter().map(product).collect();
        x.reshape(&split[..])
            .transpose(&order[..])
            .reshape(&joined[..])
    }
}

/// Makes an image of each place in a block. The channels are last, and `blocks` has a length for
/// each spatial axis.
pub fn space_to_batch<'c, B: Build>(x: Expr<'c, B>, blocks: &[Expr<'c, B>]) -> Expr<'c, B> {
    let spatial = blocks.len();
    let lengths = x.lengths(spatial + 2);
    let images = lengths[0];
    let channels = lengths[spatial + 1];
    let outer: Vec<_> = lengths[1..]
        .iter()
        .zip(blocks)
        .map(|(&length, &block)| length / block)
        .collect();
    let pairs: Vec<_> = outer
        .iter()
        .zip(blocks)
        .flat_map(|(&outer, &block)| [outer, block])
        .collect();
    // From `[images, (outer, block)..., channels]` to `[block..., images, outer..., channels]`.
    let block_axes = (1..=spatial).map(|n| 2 * n);
    let other_axes = (0..=spatial).map(|n| 2 * n + 1);
    let order: Vec<_> = block_axes.chain([0]).chain(other_axes).collect();
    let batch = blocks.iter().fold(images, |batch, &block| batch * block);
    x.reshape((images, &pairs[..], channels))
        .transpose(&order[..])
        .reshape((batch, &outer[..], channels))
}

/// The inverse of [`space_to_batch`].
pub fn batch_to_space<'c, B: Build>(x: Expr<'c, B>, blocks: &[Expr<'c, B>]) -> Expr<'c, B> {
    let spatial = blocks.len();
    let lengths = x.lengths(spatial + 2);
    let images = blocks
        .iter()
        .fold(lengths[0], |images, &block| images / block);
    let channels = lengths[spatial + 1];
    // From `[block..., images, outer..., channels]` to `[images, (outer, block)..., channels]`.
    let pairs = (0..spatial).flat_map(|n| [spatial + 1 + n, n]);
    let order: Vec<_> = [spatial]
        .into_iter()
        .chain(pairs)
        .chain([2 * spatial + 1])
        .collect();
    let whole: Vec<_> = lengths[1..]
        .iter()
        .zip(blocks)
        .map(|(&outer, &block)| outer * block)
        .collect();
    x.reshape((blocks, images, &lengths[1..]))
        .transpose(&order[..])
        .reshape((images, &whole[..], channels))
}

/// Cuts `axis`, which counts from the start, into `groups` and takes from each in turn.
pub fn channel_shuffle<B: Build>(x: Expr<'_, B>, axis: i64, groups: i64) -> Expr<'_, B> {
    let grouped = x.reshape((
        x.dims(0, axis),
        groups,
        x.dim(axis) / groups,
        x.dims(axis + 1, END),
    ));
    grouped.move_axis(axis, axis + 1).reshape(x.shape())
}

//! The attributes that convolutions and pools share, and the places that a window covers.

use nncc_compose::{Result, ensure};
use nncc_core::op::{Padding, Window};
use nncc_core::{MAX_ELEMENTS, MAX_RANK};

use crate::expr::Expr;
use crate::node::Node;

/// A list of lengths, which is empty if the attribute is absent.
pub(super) fn lengths(node: &Node<'_>, name: &str) -> Result<Vec<usize>> {
    let list = node.get_or::<&[i64]>(name, &[])?;
    ensure!(
        list.len() <= 2 * MAX_RANK,
        "there cannot be {} {name}",
        list.len()
    );
    ensure!(
        list.iter().all(|n| (0..=MAX_ELEMENTS as i64).contains(n)),
        "the {name} {list:?} are out of range"
    );
    Ok(list.iter().map(|&n| n as usize).collect())
}

pub(super) fn window(node: &Node<'_>) -> Result<Window> {
    let pads = lengths(node, "pads")?;
    ensure!(
        pads.len().is_multiple_of(2),
        "the pads {pads:?} do not come in pairs"
    );
    let (before, after) = pads.split_at(pads.len() / 2);
    let explicit = match pads.iter().any(|&amount| amount > 0) {
        true => Padding::Explicit(
            before
                .iter()
                .zip(after)
                .map(|(&before, &after)| [before, after])
                .collect(),
        ),
        false => Padding::Valid,
    };
    let paddings = [
        ("NOTSET", explicit.clone()),
        ("", explicit),
        ("VALID", Padding::Valid),
        ("SAME_UPPER", Padding::SameUpper),
        ("SAME_LOWER", Padding::SameLower),
    ];
    let padding = node.choice("auto_pad", &paddings)?;
    Ok(Window {
        strides: lengths(node, "strides")?,
        dilations: lengths(node, "dilations")?,
        padding,
    })
}

/// Where the taps of a window fall in a map, as tensors of the shape `[taps, positions]`.
pub(super) struct Taps<'a> {
    /// The index along each spatial axis, which may lie outside.
    pub(super) coordinates: Vec<Expr<'a>>,
    /// Whether it lies inside.
    pub(super) inside: Expr<'a>,
    /// The index in the flattened map, or 0 outside.
    pub(super) places: Expr<'a>,
}

impl<'a> Taps<'a> {
    /// `kernel`, `input` and `output` have a length for each of `rank` spatial axes.
    pub(super) fn new(
        window: &Window,
        rank: usize,
        [kernel, input, output]: [Expr<'a>; 3],
    ) -> Result<Self> {
        let composer = input.composer;
        let pairs = if let Padding::Explicit(pairs) = &window.padding {
            pairs.len()
        } else {
            rank
        };
        let fits = pairs == rank
            && [&window.strides, &window.dilations]
                .iter()
                .all(|l| [0, rank].contains(&l.len()));
        ensure!(
            fits && (1..MAX_RANK).contains(&rank),
            "the window does not have {rank} spatial axes"
        );
        let [taps, positions] = [kernel, output].map(|lengths| composer.list(0).broadcast(lengths));
        let mut coordinates = Vec::new();
        let mut inside = composer.boolean(true);
        let mut places = composer.list(0);
        for n in 0..rank {
            let [stride, dilation] =
                [&window.strides, &window.dilations].map(|l| l.get(n).map_or(1, |&x| x as i64));
            let [kernel, input, output] =
                [kernel, input, output].map(|lengths| lengths.gather(0, n as i64));
            let same = || ((output - 1) * stride + (kernel - 1) * dilation + 1 - input).max(0);
            let before = match &window.padding {
                Padding::Valid => composer.list(0),
                Padding::SameUpper => same() / 2,
                Padding::SameLower => (same() + 1) / 2,
                Padding::Explicit(pairs) => composer.list(pairs[n][0] as i64),
            };
            let [tap, position] =
                [taps, positions].map(|grid| (grid + grid.positions(n as i64)).flat());
            let coordinate = tap.unsqueeze(1) * dilation + (position * stride - before);
            inside = inside & coordinate.at_least(0) & coordinate.less(input);
            places = places * input + coordinate;
            coordinates.push(coordinate);
        }
        Ok(Self {
            coordinates,
            inside,
            places: places.only_if(inside, 0),
        })
    }
}

/// `lengths` as an expression, or `default` for every axis if there are none.
pub(super) fn per_axis<'a>(x: Expr<'a>, lengths: &[usize], default: i64) -> Expr<'a> {
    match lengths {
        [] => x.composer.list(default),
        _ => x.composer.list(lengths),
    }
}

/// The number of positions of a window with explicit padding, along each axis.
pub(super) fn positions<'a>(window: &Window, kernel: Expr<'a>, input: Expr<'a>) -> Expr<'a> {
    let pairs = if let Padding::Explicit(pairs) = &window.padding {
        &pairs[..]
    } else {
        &[]
    };
    let padded = input
        + per_axis(
            input,
            &pairs
                .iter()
                .map(|pair| pair[0] + pair[1])
                .collect::<Vec<_>>(),
            0,
        );
    (padded - (kernel - 1) * per_axis(input, &window.dilations, 1) - 1)
        / per_axis(input, &window.strides, 1)
        + 1
}

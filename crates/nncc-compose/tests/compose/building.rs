//! What a composer knows and appends, on the compiler's IR.

use coco_ir::Builder;
use nncc_compose::{Budget, Composer, END, Error, Expr, invalid};
use nncc_core::{DType, Dim, Shape};

fn composer() -> Composer<Builder> {
    Composer::new(Builder::new("test"), Budget::unlimited())
}

fn fixed<'c>(composer: &'c Composer<Builder>, dims: &[usize]) -> Expr<'c, Builder> {
    composer.input("x", DType::F32.into(), Some(Shape::new(dims).unwrap()))
}

fn open(composer: &Composer<Builder>, rank: usize) -> Expr<'_, Builder> {
    let dims = vec![
        Dim::Open {
            name: String::new(),
            default: None
        };
        rank
    ];
    let object = composer
        .builder()
        .input("x", DType::F32.into(), Some(dims))
        .unwrap();
    composer.local(object, Some(rank))
}

#[test]
fn arithmetic_on_known_lengths_leaves_one_constant_and_no_instruction() {
    let composer = composer();
    let x = fixed(&composer, &[2, 3, 4]);
    let y = x
        .reshape((x.dims(0, -1).product() / 2, x.dims(-1, END) * 2))
        .id()
        .unwrap();
    composer.builder().output("y", y, None);
    let code = composer.finish().unwrap().finish().unwrap();
    assert_eq!(code.module[y].shape().unwrap().dims(), [3, 8]);
    assert_eq!(code.module.all_instrs().len(), 1);
    assert_eq!(code.data.iter().count(), 1);
}

#[test]
fn what_would_overflow_or_divide_by_zero_is_left_to_the_run() {
    let composer = composer();
    assert_eq!(
        (composer.list([7, -7]) % 3).literal_list(),
        Some(vec![1, 2])
    );
    assert!((composer.list(END) + 1).literal().is_none());
    assert!((composer.list(1) / 0).literal().is_none());
    assert_eq!(composer.check(), Ok(()));
}

#[test]
fn ranks_are_known_before_lengths() {
    let composer = composer();
    let x = open(&composer, 4);
    assert_eq!(x.fixed_shape(), None);
    assert_eq!(x.reshape((x.dims(0, 2), -1)).rank(), Some(3));
    assert_eq!(x.sum([1, -3, 2]).rank(), Some(2));
    assert_eq!(x.gather(1, 0).unsqueeze([0, 1]).rank(), Some(5));
    assert_eq!(x.matmul(x.flat()).rank(), Some(3));
    assert_eq!(composer.check(), Ok(()));
}

#[test]
fn the_first_failure_is_reported_ahead_of_what_follows_from_it() {
    let composer = composer();
    let x = fixed(&composer, &[2]);
    let _ = (x + x.cast(DType::I32)).reshape([5]);
    let first = invalid!("cannot mix float32 and int32");
    assert_eq!(composer.check(), Err(first.clone()));
    assert_eq!(
        composer.end_node(Err::<(), _>(invalid!("a later one"))),
        Err(first)
    );
    assert_eq!(composer.check(), Ok(()));
}

#[test]
fn operations_count_against_the_budget() {
    let composer = Composer::new(Builder::new("test"), Budget::new(1, 1000));
    let _ = (0..100).fold(fixed(&composer, &[2]), |x, _| -x);
    assert_eq!(composer.check(), Err(Error::Expansive(1016)));
}

#[test]
fn a_loop_takes_what_it_uses_from_outside_and_sees_shapes_only_if_told() {
    for (composer, expected) in [
        (composer(), None),
        (composer().with_shapes_in_regions(), Some(vec![3, 2])),
    ] {
        let x = fixed(&composer, &[2]);
        let outside = x.exp();
        let results = composer
            .repeat(composer.list(3), &[x], |_, last| {
                Ok(vec![last[0] + outside; 2])
            })
            .unwrap();
        assert_eq!(results[1].rank(), Some(2));
        assert_eq!(
            results[1].fixed_shape().map(|shape| shape.to_vec()),
            expected
        );
        let rows = results[1].id().unwrap();
        composer.builder().output("rows", rows, None);
        assert!(composer.finish().unwrap().finish().is_ok());
    }
}

//! Random operators.

use enco::{Model, Options, Session};

use crate::net::*;

const COUNT: usize = 20_000;

fn mean(numbers: impl Iterator<Item = f64>) -> f64 {
    numbers.sum::<f64>() / COUNT as f64
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() < 0.02, "{found} is not {expected}");
}

#[test]
fn numbers_have_their_distributions() {
    let like = Net::new(21).input("x", floats(&[COUNT], &[0.25; COUNT]));
    let draw = |net: Net| net.run()[0].numbers();

    let uniform = draw(like.clone().node(
        "y = RandomUniformLike x",
        [float("low", 1.0), float("high", 3.0)],
    ));
    assert!(uniform.iter().all(|x| (1.0..3.0).contains(x)));
    assert_near(mean(uniform.iter().copied()), 2.0);
    assert_near(mean(uniform.iter().map(|x| (x - 2.0).powi(2))), 1.0 / 3.0);

    let normal = draw(like.clone().node(
        "y = RandomNormalLike x",
        [float("mean", 5.0), float("scale", 0.5)],
    ));
    assert_near(mean(normal.iter().copied()), 5.0);
    assert_near(
        mean(normal.iter().map(|x| f64::from((x - 5.0).abs() < 0.5))),
        0.683,
    );
    assert_near(
        mean(normal.windows(2).map(|x| (x[0] - 5.0) * (x[1] - 5.0))),
        0.0,
    );

    assert_near(
        mean(draw(like.node("y = Bernoulli x", [])).into_iter()),
        0.25,
    );

    let chances = [0.0, 1.0, 0.0, 3.0, 0.0];
    let logits = Net::new(21).input("x", floats(&[1, 5], &chances.map(f32::ln)));
    let classes = draw(logits.node("y = Multinomial x", [int("sample_size", COUNT as i64)]));
    assert!(classes.iter().all(|class| [1.0, 3.0].contains(class)));
    assert_near(
        mean(classes.iter().map(|&class| f64::from(class == 3.0))),
        0.75,
    );
}

#[test]
fn draws_differ_by_node_run_and_seed_and_by_nothing_else() {
    let net = Net::new(21)
        .node("a = RandomUniform", [ints("shape", &[4])])
        .node("b = RandomUniform", [ints("shape", &[4])]);
    let code = net.outputs("a b").import().unwrap();
    let session = |options: Options| Model::from_code(code.clone(), &options).unwrap().session();
    let draw = |session: &mut Session| -> Vec<_> {
        session
            .run(&[])
            .unwrap()
            .iter()
            .map(|y| y.reals().unwrap())
            .collect()
    };

    let mut usual = session(Options::default());
    let first = draw(&mut usual);
    assert_ne!(first[0], first[1]);
    let second = draw(&mut usual);
    assert!(second.iter().all(|numbers| !first.contains(numbers)));
    usual.reset();
    assert_eq!(draw(&mut usual), first);
    assert_eq!(
        draw(&mut session(Options::default().unoptimized(true))),
        first
    );
    assert_ne!(draw(&mut session(Options::default().seed(1))), first);
}

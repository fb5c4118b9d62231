//! The lists of blocks and instructions, and the def and use links, against plain vectors.

use std::collections::BTreeSet;

use coco_ir::{
    BagKind, BlockId, BlockKind, Id, Instr, InstrId, InstrKind, Module, Object, ObjectId, Place,
};
use nncc_core::DType;
use proptest::prelude::*;
use proptest::sample::Index;

/// Each parent with its children in order.
type Lists<N, P> = Vec<(Id<P>, Vec<Id<N>>)>;

fn children<N, P>(lists: &Lists<N, P>) -> Vec<Id<N>> {
    lists
        .iter()
        .flat_map(|(_, children)| children.clone())
        .collect()
}

fn choose<T: Copy>(items: &[T], index: Index) -> Option<T> {
    (!items.is_empty()).then(|| *index.get(items))
}

fn choose_place<N, P>(lists: &Lists<N, P>, side: u8, index: Index) -> Option<Place<N, P>> {
    let parents: Vec<_> = lists.iter().map(|(parent, _)| *parent).collect();
    match side {
        0 => choose(&parents, index).map(Place::Start),
        1 => choose(&parents, index).map(Place::End),
        2 => choose(&children(lists), index).map(Place::Before),
        _ => choose(&children(lists), index).map(Place::After),
    }
}

fn remove<N, P>(lists: &mut Lists<N, P>, node: Id<N>) {
    lists
        .iter_mut()
        .for_each(|(_, children)| children.retain(|&child| child != node));
}

fn put<N, P>(lists: &mut Lists<N, P>, node: Id<N>, place: &Place<N, P>) {
    if matches!(*place, Place::Before(anchor) | Place::After(anchor) if anchor == node) {
        return;
    }
    remove(lists, node);
    for (parent, children) in lists {
        let find = |anchor| children.iter().position(|&child| child == anchor);
        let index = match *place {
            Place::Start(owner) => (owner == *parent).then_some(0),
            Place::End(owner) => (owner == *parent).then_some(children.len()),
            Place::Before(anchor) => find(anchor),
            Place::After(anchor) => find(anchor).map(|index| index + 1),
        };
        index
            .into_iter()
            .for_each(|index| children.insert(index, node));
    }
}

fn check_block(module: &Module, block: BlockId, expected: &[InstrId]) {
    assert_eq!(module.instrs(block).collect::<Vec<_>>(), expected);
    assert!(
        expected
            .iter()
            .all(|&instr| module[instr].block() == Some(block))
    );
    assert!(expected.is_sorted_by(|&a, &b| module[a].position() < module[b].position()));
}

fn check_links(module: &Module, live: &[InstrId]) {
    for bag in module.bags() {
        let users = |operands: fn(&Instr) -> &[ObjectId]| -> Vec<InstrId> {
            let uses = live.iter().flat_map(|&instr| {
                operands(&module[instr])
                    .iter()
                    .map(move |&used| (instr, used))
            });
            uses.filter(|&(_, used)| module[used].bag() == bag)
                .map(|(instr, _)| instr)
                .collect()
        };
        let blocks = |instrs: Vec<InstrId>| {
            instrs
                .iter()
                .flat_map(|&instr| module[instr].block())
                .collect::<BTreeSet<_>>()
        };
        assert_eq!(module[bag].reads().len(), users(Instr::inputs).len());
        assert_eq!(module[bag].updates().len(), users(Instr::outputs).len());
        assert_eq!(module.readers(bag), blocks(users(Instr::inputs)));
        assert_eq!(module.updaters(bag), blocks(users(Instr::outputs)));
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn random_edits_match_vectors(edits in prop::collection::vec((0..12u8, 0..4u8, any::<[Index; 2]>()), 0..80)) {
        let mut module = Module::default();
        let mut regions: Lists<_, _> = vec![(module.main(), vec![]), (module.add_region(), vec![])];
        let mut blocks: Lists<_, _> = Vec::new();
        let objects = [(); 3].map(|()| module.add_bag(BagKind::State, Object::new("", DType::F32.into(), None)));
        for (edit, side, [what, to]) in edits {
            let block = choose(&children(&regions), what);
            let instr = choose(&children(&blocks), what);
            match (edit, block, choose_place(&regions, side, to), instr, choose_place(&blocks, side, to)) {
                (0 | 1, _, Some(place), ..) => {
                    let block = module.add_block(place.clone(), BlockKind::Unsplit);
                    put(&mut regions, block, &place);
                    blocks.push((block, Vec::new()));
                }
                (2, Some(block), Some(place), ..) => {
                    put(&mut regions, block, &place);
                    module.move_block(block, place);
                }
                (3, Some(block), ..) => {
                    module.remove_block(block);
                    remove(&mut regions, block);
                    blocks.retain(|(other, _)| *other != block);
                    assert_eq!(module[block].region(), None);
                }
                (4..=7, .., Some(place)) => {
                    let operands = [*what.get(&objects), *to.get(&objects)];
                    let instr = module.add_instr(place.clone(), Instr::new(InstrKind::Copy, &operands, &operands[1..]));
                    put(&mut blocks, instr, &place);
                }
                (8 | 9, .., Some(instr), Some(place)) => {
                    put(&mut blocks, instr, &place);
                    module.move_instr(instr, place);
                }
                (10, .., Some(instr), _) => {
                    module.remove_instr(instr);
                    remove(&mut blocks, instr);
                    assert_eq!(module[instr].block(), None);
                }
                (11, .., Some(instr), _) => module.set_input(instr, usize::from(side % 2), *to.get(&objects)),
                _ => continue,
            }
            blocks.iter().for_each(|(block, instrs)| check_block(&module, *block, instrs));
            for (region, expected) in &regions {
                assert_eq!(&module.blocks(*region).collect::<Vec<_>>(), expected);
                assert!(expected.iter().all(|&block| module[block].region() == Some(*region)));
                assert!(expected.is_sorted_by(|&a, &b| module[a].position() < module[b].position()));
                let instrs: Vec<_> = module.region_instrs(*region).collect();
                assert!(instrs.is_sorted_by(|&a, &b| module.precedes(a, b) && !module.precedes(b, a)));
            }
            check_links(&module, &children(&blocks));
        }
    }
}

#[test]
fn positions_stay_ordered_when_gaps_run_out() {
    let mut module = Module::default();
    let block = module.add_block(Place::End(module.main()), BlockKind::Unsplit);
    let mut add = |place| module.add_instr(place, Instr::new(InstrKind::Copy, &[], &[]));
    let anchor = add(Place::End(block));
    let mut run = |place: Place<_, _>| (0..20_000).map(|_| add(place.clone())).collect::<Vec<_>>();
    let before = run(Place::Before(anchor));
    let after = run(Place::After(anchor));
    let first = run(Place::Start(block));
    let expected: Vec<_> = first
        .into_iter()
        .rev()
        .chain(before)
        .chain([anchor])
        .chain(after.into_iter().rev())
        .collect();
    check_block(&module, block, &expected);
}

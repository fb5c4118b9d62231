//! What the builders of both IRs can do, so that an operator made of others is written once for
//! both.

use std::hash::Hash;

use crate::{ElementType, Op, Result, Shape, Tensor};

/// Appends operations to a graph, and tells what is known of their results.
pub trait Build {
    /// Stands for one tensor.
    type Id: Copy + Eq + Hash;

    /// What the elements of a tensor mean.
    fn element(&self, id: Self::Id) -> ElementType;

    /// Its shape, if that is known already.
    fn known_shape(&self, id: Self::Id) -> Option<Shape>;

    /// Its elements, if it is a constant.
    fn known_value(&self, id: Self::Id) -> Option<Tensor>;

    /// Its name, which may be empty.
    fn name(&self, id: Self::Id) -> &str;

    /// Changes that name.
    fn set_name(&mut self, id: Self::Id, name: &str);

    /// Adds the next input of the graph, or of the region that is open.
    fn add_input(
        &mut self,
        name: &str,
        element: ElementType,
        shape: Option<Shape>,
    ) -> Result<Self::Id>;

    /// Adds a constant, which every region may use.
    fn add_constant(&mut self, value: Tensor) -> Self::Id;

    /// Gives the stored values of a tensor another name and quantisation. A constant stays one.
    fn add_alias(&mut self, id: Self::Id, name: &str, element: ElementType) -> Result<Self::Id>;

    /// Applies `op` for the model's node `node`, and gives an output of each of these element
    /// types.
    fn add_operation(
        &mut self,
        node: &str,
        op: Op,
        inputs: &[Self::Id],
        outputs: &[ElementType],
    ) -> Result<Vec<Self::Id>>;
}

/// A builder whose IR has control flow. A region is closed: it sees only its own inputs, constants
/// and state.
pub trait BuildRegions: Build {
    /// Stands for one finished region.
    type Region;

    /// Opens a nested region, which inputs and operations then go to.
    fn open_region(&mut self) -> Result<()>;

    /// Closes the region that was opened last.
    fn close_region(&mut self, results: &[Self::Id]) -> Self::Region;

    /// Runs the first region if the first input holds, and else the second. Both take the other
    /// inputs.
    fn add_branch(
        &mut self,
        node: &str,
        regions: [Self::Region; 2],
        inputs: &[Self::Id],
    ) -> Result<Vec<Self::Id>>;

    /// Repeats `body`. The inputs are a limit on the trips, a condition, `carried` values and then
    /// invariants.
    ///
    /// The body takes the trip's number in place of the limit. It gives the next condition, the
    /// next carried values and then rows. The loop gives the last carried values, and each row of
    /// all trips stacked.
    fn add_loop(
        &mut self,
        node: &str,
        body: Self::Region,
        carried: usize,
        inputs: &[Self::Id],
    ) -> Result<Vec<Self::Id>>;
}

//! From a file and samples to a quantised file.

use std::ops::ControlFlow;
use std::path::Path;

use coco_ir::BagKind;
use enco::{DType, Input, Model, Options, Tensor};
use nncc_core::Op;

use crate::formats::{self, Format};
use crate::network::Network;
use crate::plan::{Costs, Plan, Widening};
use crate::samples::{Samples, Split};
use crate::survey::{Effort, Survey};
use crate::trial::{self, Outcome};
use crate::workers::Workers;
use crate::{Error, Progress, Quantized, Report, Result, Settings, fit};

/// The nodes that a report names as losing most.
const LOSSES: usize = 5;

/// A float model that is taking samples. It keeps a fair draw of at most 300 of them.
pub struct Quantizer {
    model: Model,
    settings: Settings,
    format: Box<dyn Format>,
    network: Network,
    samples: Samples,
}

impl Quantizer {
    /// Reads a float ONNX or TFLite file.
    pub fn open(path: impl AsRef<Path>, settings: &Settings) -> Result<Self> {
        let path = path.as_ref();
        if let Some(share) = settings
            .max_error
            .filter(|share| !(f64::MIN_POSITIVE..1.0).contains(share))
        {
            return Err(Error::Argument(format!(
                "the greatest error must be a share between 0 and 1, as in 0.02, and not {share}"
            )));
        }
        let options = Options::default();
        let options = settings
            .threads
            .map_or(options.clone(), |threads| options.threads(threads));
        let model = Model::load_with(path, &options)?;
        let open = || {
            let format = formats::open(path, &model, settings)?;
            check_is_float(&model)?;
            let network = Network::new(model.source(), &format.outline())?;
            Plan::check(&network, settings)?;
            Ok((format, network))
        };
        let (format, network) = open().map_err(|error| match error {
            Error::Unsuitable(cause) => Error::Unsuitable(format!("{}: {cause}", path.display())),
            other => other,
        })?;
        Ok(Self {
            model,
            settings: settings.clone(),
            format,
            network,
            samples: Samples::default(),
        })
    }

    /// The float model.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Takes the inputs of one run. They should be real ones, prepared as they will be in use.
    pub fn add(&mut self, inputs: &[Input<'_>]) -> Result<()> {
        let tensors = self.model.arrange(inputs)?;
        let tensors = tensors.into_iter().map(Input::to_tensor);
        let tensors = tensors.collect::<enco::Result<Vec<_>>>()?;
        let is_finite = |tensor: &Tensor| match tensor.dtype() {
            DType::F32 => tensor
                .values()
                .is_ok_and(|values: &[f32]| values.iter().all(|x| x.is_finite())),
            _ => tensor.numbers().iter().all(|x| x.is_finite()),
        };
        if let Some(n) = tensors.iter().position(|tensor| !is_finite(tensor)) {
            let name = &self.model.inputs()[n].name;
            return Err(Error::Argument(format!(
                "input {name:?} holds NaN or an infinity"
            )));
        }
        self.samples.add(&tensors);
        Ok(())
    }

    /// Quantises the model. The same samples give the same bytes on the same kind of processor.
    pub fn finish(self) -> Result<Quantized> {
        self.finish_watched(|_| ControlFlow::Continue(()))
    }

    /// The same, and tells `observer` of each step, on this thread. It may stop the work.
    pub fn finish_watched(
        self,
        mut observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Quantized> {
        let Self {
            model,
            settings,
            format,
            mut network,
            samples,
        } = self;
        let samples = samples.split()?;
        let workers = &mut Workers::new(model.threads(), &mut observer)?;
        network.learn_shapes(&samples.calibration[0], workers)?;
        let effort = settings
            .weights
            .map_or(Effort::FOR_ACTIVATIONS, |_| Effort::FOR_WEIGHTS);
        let job = Job {
            survey: Survey::new(&network, &samples.calibration, &effort, workers)?,
            model,
            settings,
            format,
            network,
            samples,
        };
        let attempt = job.search(workers)?;
        let report = job.report(&attempt)?;
        if report.is_useless() {
            return Err(Error::Useless(Box::new(report)));
        }
        Ok(Quantized {
            bytes: attempt.bytes,
            report,
        })
    }
}

fn check_is_float(model: &Model) -> Result<()> {
    let module = &model.source().module;
    let objects = module.bags().flat_map(|bag| module[bag].objects());
    let has_scales = objects
        .into_iter()
        .any(|object| module[object].quant().is_some());
    let has_integer_layers = module
        .all_instrs()
        .into_iter()
        .any(|id| match module[id].op() {
            Some(Op::Conv(_) | Op::MatMul(_)) => module[module[id].inputs()[1]].dtype().size() == 1,
            op => matches!(op, Some(Op::BlockwiseMatMul(_) | Op::DynamicQuantize(_))),
        });
    if has_scales || has_integer_layers {
        return Err(Error::Unsuitable(
            "it is already quantised; start from the float model".into(),
        ));
    }
    if module
        .bags()
        .any(|bag| module[bag].kind() == BagKind::State)
    {
        return Err(Error::Unsuitable(
            "it keeps state between runs; export it with its state as inputs and outputs".into(),
        ));
    }
    Ok(())
}

struct Job {
    model: Model,
    settings: Settings,
    format: Box<dyn Format>,
    network: Network,
    samples: Split,
    survey: Survey,
}

/// One quantised file.
struct Attempt {
    plan: Plan,
    costs: Costs,
    bytes: Vec<u8>,
    model: Model,
    outcome: Outcome,
}

impl Job {
    /// Makes the widenings that help most, and finds by doubling and halving how few will do.
    fn search(&self, workers: &mut Workers<'_>) -> Result<Attempt> {
        let first = self.attempt(&[], workers)?;
        let Some(limit) = self
            .settings
            .max_error
            .filter(|&limit| first.outcome.error > limit)
        else {
            return Ok(first);
        };
        let widenings = first.plan.widenings(&self.network, &first.costs);
        let mut too_few = 0usize;
        let mut enough: Option<(usize, Attempt)> = None;
        loop {
            let count = match &enough {
                Some((count, _)) => too_few.midpoint(*count),
                None => (2 * too_few).max(1).min(widenings.len()),
            };
            if count == too_few {
                break;
            }
            let attempt = self.attempt(&widenings[..count], workers)?;
            if attempt.outcome.error <= limit {
                enough = Some((count, attempt));
            } else {
                too_few = count;
            }
        }
        let enough = enough.filter(|(_, attempt)| attempt.plan.quantises_a_layer(&self.network));
        enough.map(|(_, attempt)| attempt).ok_or_else(|| {
            Error::Argument(format!(
                "no layer can be quantised within an error of {limit}"
            ))
        })
    }

    fn attempt(&self, widenings: &[Widening], workers: &mut Workers<'_>) -> Result<Attempt> {
        let Self {
            network,
            survey,
            samples,
            ..
        } = self;
        let mut plan = Plan::new(network, survey, &self.settings, widenings);
        plan.choose_grids(network, survey, &samples.calibration, workers)?;
        let parameters = fit::parameters(network, &plan, &samples.calibration, workers)?;
        let bytes = self.format.write(network, &plan, &parameters)?;
        let model = Model::from_bytes(&bytes, self.model.options())?;
        let outcome = trial::compare(
            network,
            survey,
            [&self.model, &model],
            &self.samples.held_back,
            workers,
        )?;
        Ok(Attempt {
            costs: Costs::of(network, survey, &plan),
            plan,
            bytes,
            model,
            outcome,
        })
    }

    fn report(&self, attempt: &Attempt) -> Result<Report> {
        let [float_ms, ms] =
            trial::times([&self.model, &attempt.model], &self.samples.held_back[0])?;
        Ok(Report {
            calibrated: self.samples.calibration.len(),
            outliers: self.samples.outliers,
            held_back: self.samples.held_back.len(),
            float_bytes: self.format.bytes(),
            bytes: attempt.bytes.len(),
            float_ms,
            ms,
            error: attempt.outcome.error,
            top1_agreement: attempt.outcome.top1_agreement,
            wider_nodes: attempt.plan.wider_nodes(&self.network),
            losses: attempt.costs.losses(&self.network, LOSSES),
        })
    }
}

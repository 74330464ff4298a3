//! What `whispir` can do.

use super::{Settings, Whispir, plan};
use crate::error::Error;
use crate::form::Form;
use crate::key::Seed;
use crate::layout::Layout;
use crate::plan::{Class, CostModel, Goals, LayerShape, Lengths, PlanError};
use crate::scheme::{Capabilities, Declaration, Scheme};

impl Declaration for Settings {
    const CAPABILITIES: Capabilities = Capabilities {
        fuse_filters: false,
        frodo_layout: false,
        spill: false,
        layers: false,
        readable_records: false,
        partitions: false,
        audited_sets: false,
        batch: false,
        gpu: false,
        traffic_limit: true,
        copies: false,
        charging: false,
    };

    const IS_EXPERIMENTAL: bool = false;

    const COST_MODEL: Option<&'static dyn CostModel> = None;

    fn plan(lengths: &Lengths, goals: &Goals, failures: u32) -> Result<(LayerShape, Self), PlanError> {
        let classes: Vec<Class> = lengths.classes().collect();
        plan::plan(&classes, goals.max_traffic, failures)
    }

    fn form(self) -> Form {
        Form::Bins
    }

    fn scheme(self, layout: Layout, seed: &Seed) -> Result<Box<dyn Scheme>, Error> {
        Ok(Box::new(Whispir::new(layout, self, seed)?))
    }
}

//! What a run's text does about its GPUs and its ranks' cores. templates/job/placement.sh does the work.

use super::Step;

const GPU_VARIABLES: [&str; 5] = [
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
];

impl Step<'_> {
    /// How many devices are to be left visible. A study that lists them itself is left alone.
    pub(super) fn visible_gpus(&self) -> Option<u32> {
        let environment = &self.recipe.environment;
        let is_set =
            |name: &&str| environment.env.contains_key(*name) || environment.site_env.contains_key(*name);
        (self.is_run() && self.setting.params.contains_key("gpus") && !GPU_VARIABLES.iter().any(is_set))
            .then_some(self.setting.shape.gpus)
    }

    /// The arguments of `sr_prepare_ranks`.
    pub(super) fn placing(&self) -> Option<String> {
        let (gpus, distribution, shape) = (self.visible_gpus(), self.recipe.distribution, self.setting.shape);
        (self.setting.is_launched() && (gpus.is_some() || distribution.is_some())).then(|| {
            let gpus = gpus.map_or("-".to_owned(), |gpus| gpus.to_string());
            format!("{gpus} {} {} {}", distribution.unwrap_or("-"), shape.ranks_per_node, shape.threads)
        })
    }
}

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
    fn lists_its_gpus(&self) -> bool {
        let environment = &self.recipe.environment;
        GPU_VARIABLES
            .iter()
            .any(|name| environment.env.contains_key(*name) || environment.site_env.contains_key(*name))
    }

    /// How many devices are to be left visible. A study that lists them itself is left alone.
    pub(super) fn visible_gpus(&self) -> Option<u32> {
        (self.is_run() && self.setting.params.contains_key("gpus") && !self.lists_its_gpus())
            .then_some(self.setting.shape.gpus)
    }

    /// The arguments of `sr_prepare_ranks`.
    pub(super) fn placing(&self) -> Option<String> {
        let (distribution, shape) = (self.recipe.distribution, self.setting.shape);
        let may_lose_its_list = self.is_run() && shape.gpus > 0 && self.lists_its_gpus();
        let gpus = if may_lose_its_list {
            Some("listed".to_owned())
        } else {
            self.visible_gpus().map(|gpus| gpus.to_string())
        };
        (self.setting.is_launched() && (gpus.is_some() || distribution.is_some())).then(|| {
            let gpus = gpus.as_deref().unwrap_or("-");
            format!(
                "{gpus} {} {} {}",
                distribution.unwrap_or("-"),
                shape.ranks_per_node,
                self.setting.cpus_per_rank
            )
        })
    }
}

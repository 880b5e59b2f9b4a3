//! What is legal in a site's keys for its queue, but may not do what the user takes it to.

use super::case::Case;
use super::names::is_meaningful;
use crate::spec::site::asks_for_login_shell;

impl Case {
    pub(super) fn queue_advice(&self) -> Vec<String> {
        self.ignored_interpreter().into_iter().chain(self.build_elsewhere()).collect()
    }

    fn ignored_interpreter(&self) -> Option<String> {
        let line = self.header.as_ref()?.text.lines().next().filter(|line| line.starts_with("#!"))?.trim();
        let is_plain = line.ends_with("/bash") || line.ends_with(" bash") || line.ends_with("/sh");
        (!is_plain && !asks_for_login_shell(line)).then(|| {
            format!("the header's line `{line}` is ignored: jobs run in bash, and only its -l is kept")
        })
    }

    /// A compiler that is told to tune for the machine at hand would then tune for another one.
    fn build_elsewhere(&self) -> Option<String> {
        let (queue, build) = (self.study.site.queue.as_ref()?, self.study.build()?);
        let uses = self.study.definitions.0.iter().zip(&self.prerequisites.uses);
        let (_, uses) = uses.into_iter().find(|(definition, _)| definition.name == build.name)?;
        let mut options = queue.options.iter().filter(|(key, _)| ["partition", "constraint"].contains(key));
        let (key, name) = options.find_map(|(key, template)| {
            Some((key, template.names().iter().find(|name| !uses.all.contains(name.as_str()))?))
        })?;
        (!build.on_login_node && !is_meaningful(name)).then(|| {
            format!(
                "the build has no `{name}`, so it runs without the site's `{key}`, and -march=native may suit another CPU; \
                 move the axis to [build.matrix] to build on each"
            )
        })
    }
}

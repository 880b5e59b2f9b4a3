//! Which copies of sources, inputs, plugins and programs a study needs, and who may read them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::error::Result;
use crate::job::timer;
use crate::model::files::{Bundle, Pin, Request};
use crate::paths::shown;
use crate::plan::Plan;
use crate::snapshot::privacy;
use crate::snapshot::repository::Repository;
use crate::snapshot::resolve::expand;
use crate::spec::site::local_path;
use crate::store::study::StoredStudy;
use crate::transport::Site;

/// All the files that jobs need on the site, by the folder of their copy.
pub fn bundles(plan: &Plan) -> BTreeMap<String, &Bundle> {
    let of_plugins = plan.plugins().into_values().map(|plugin| &plugin.files);
    let all = plan.pins.kept().into_iter().chain(of_plugins).chain([&*timer::SOURCE]);
    all.map(|bundle| (bundle.folder(), bundle)).collect()
}

/// Closes a campaign's folder to those who may not read all that it is about to hold. Returns a sentence if it did.
pub fn keep_private(stored: &StoredStudy, site: &Site) -> Result<Option<String>> {
    let dir = &site.campaign_dir;
    let spec_dir = stored.spec_path.parent().unwrap_or(dir);
    let mut originals = vec![stored.spec_path.clone()];
    originals.extend(stored.included.keys().map(|path| local_path(spec_dir, path)));
    originals.extend(stored.sites.iter().map(|(path, _)| PathBuf::from(path)));
    for (request, pin) in &stored.pins.0 {
        let (request, is_checkout) = match request.with_exclusions(&[]).0 {
            Request::Committed { source, .. } => (&**source, true),
            request => (request, false),
        };
        match (request, pin) {
            (_, Pin::Text { name, .. }) => originals.push(name.into()),
            // A checkout's own files are temporary ones, so its repository stands for them.
            (Request::GitSource { url, .. }, _) => {
                let repositories = expand(spec_dir, url.strip_prefix("file://").unwrap_or(url), 1);
                originals.extend(repositories.into_iter().flat_map(|path| [path.join(".git"), path]));
            }
            (Request::Source(paths), _) if is_checkout => {
                let repository = Repository::of_paths(paths, spec_dir, &[], &[]).ok();
                originals.extend(repository.map(|repository| repository.root.join(".git")));
            }
            _ => {
                let here = pin.kept().into_iter().filter(|files| !files.on_site || site.is_in_campaign_dir());
                originals.extend(here.flat_map(privacy::originals));
            }
        }
    }
    let say = |private: PathBuf| {
        let (dir, private) = (shown(dir), shown(&private));
        format!("{dir} is closed to those who may not read {private}, since it holds a copy.")
    };
    Ok(privacy::close_like(dir, originals)?.map(say))
}

//! Finding a container's image on the site, and its digest.

use std::path::Path;

use crate::error::{Error, Result};
use crate::job::STAMP_FUNCTIONS;
use crate::model::files::{Image, Pin};
use crate::spec::site::{base_of, local_path};
use crate::transport::{Script, Site};

/// Images are large, so one that has the stamp of its `earlier` pin is not read again.
pub async fn pin(site: &Site, spec_dir: &Path, written: &str, earlier: Option<&Pin>) -> Result<Pin> {
    let path = match site.transport.is_local() {
        true => local_path(spec_dir, written).to_string_lossy().into_owned(),
        false => base_of(spec_dir, written).1.to_owned(),
    };
    let earlier = earlier.and_then(|pin| if let Pin::Image(image) = pin { Some(image) } else { None });
    let script = Script::new(&[STAMP_FUNCTIONS, include_str!("../../../templates/site/image.sh")])
        .call("sr_describe_image", [path.as_str(), earlier.map_or("", |image| &image.stamp)]);
    let reply = site.ask("read the container's image", &script).await?;
    let text = reply.text();
    let [stamp, digest, found] = *Vec::from_iter(text.trim_end_matches('\n').splitn(3, '\n')) else {
        return Err(Error::input(format!("site {} has no image at {path}", site.name)).help(
            "an image is not copied or pulled; give its path on the site, or pull it in a prepare step",
        ));
    };
    let digest =
        digest.parse().ok().or(earlier.filter(|image| image.stamp == stamp).map(|image| image.digest));
    let digest = digest.ok_or_else(|| Error::input(format!("the image {found} cannot be read")))?;
    Ok(Pin::Image(Image { path: found.to_owned(), digest, stamp: stamp.to_owned() }))
}

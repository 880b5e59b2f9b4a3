//! A figure as SVG, PDF or PNG. The font is built in, so a file looks the same wherever it is made or shown.

use regex::regex;
use resvg::{tiny_skia, usvg};

use super::Figure;
use crate::error::{Error, Result};

/// Charts are laid out in pixels of this size. Their text is then 9 points high.
const PIXELS_PER_INCH: f64 = 96.0;
/// A picture whose size is a length has 300 dots to the inch.
const PRINT_MAGNIFICATION: f64 = 300.0 / PIXELS_PER_INCH;
/// A larger picture in pixels is this layout, magnified.
const WIDEST_LAYOUT: f64 = 600.0;
const FONT: &str = "DejaVu Sans";

#[derive(Clone, Copy)]
pub enum FileFormat {
    Svg,
    Pdf,
    Png,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    /// The width and the height are in the layout's pixels.
    pub width: f64,
    pub height: f64,
    /// A picture's pixels for each of the layout's, if the size was given in pixels and not as a length.
    magnification: Option<f64>,
}

impl Size {
    /// Reads `85x60mm`, `8.5cmx6cm`, `3.5x2.5in` or `1200x800`. Bare numbers under 50 are inches, as in matplotlib.
    pub fn parse(text: &str) -> Result<Self, String> {
        /// How many of each make an inch.
        const UNITS: [(&str, Option<f64>); 5] =
            [("mm", Some(25.4)), ("cm", Some(2.54)), ("in", Some(1.0)), ("pt", Some(72.0)), ("px", None)];
        let text = text.to_lowercase().replace(' ', "");
        let unit = UNITS.into_iter().find(|(name, _)| text.ends_with(name));
        let bare = unit.map_or(text.clone(), |(name, _)| text.replace(name, ""));
        let numbers =
            bare.split_once(['x', '×']).and_then(|(a, b)| a.parse::<f64>().ok().zip(b.parse::<f64>().ok()));
        let (wide, high) =
            numbers.ok_or("write the width and height with one unit, as 85x60mm, 3.5x2.5in or 1200x800px")?;
        let size = match unit.map_or((wide < 50.0).then_some(1.0), |(_, per_inch)| per_inch) {
            None => {
                let times = (wide / WIDEST_LAYOUT).max(1.0);
                Self { width: wide / times, height: high / times, magnification: Some(times) }
            }
            Some(per_inch) => {
                let [width, height] = [wide, high].map(|length| length / per_inch * PIXELS_PER_INCH);
                Self { width, height, magnification: None }
            }
        };
        let times = size.magnification.unwrap_or(PRINT_MAGNIFICATION);
        let fits = |length: f64, least: f64| length >= least && length * times <= 8000.0;
        match fits(size.width, 180.0) && fits(size.height, 100.0) {
            true => Ok(size),
            false => Err("a figure is from 48x27mm or 180x100px, up to 8000 pixels each way".to_owned()),
        }
    }
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("cannot draw the figure: {cause}"))
}

impl Figure {
    pub fn bytes(&self, kind: FileFormat) -> Result<Vec<u8>> {
        let mut options = usvg::Options::default();
        let fonts = options.fontdb_mut();
        [dejavu::sans::regular(), dejavu::sans::bold()]
            .iter()
            .for_each(|font| fonts.load_font_data(font.to_vec()));
        fonts.set_sans_serif_family(FONT);
        let source = self.canvas.svg();
        let tree = usvg::Tree::from_str(&source, &options).map_err(failed)?;
        match kind {
            FileFormat::Svg => Ok(self.svg(&source, &tree).into_bytes()),
            FileFormat::Pdf => {
                let page = svg2pdf::PageOptions { dpi: PIXELS_PER_INCH as f32 };
                svg2pdf::to_pdf(&tree, svg2pdf::ConversionOptions::default(), page).map_err(failed)
            }
            FileFormat::Png => self.png(&tree),
        }
    }

    /// The letters are outlines. Their text lies unseen beneath, to be searched and copied.
    fn svg(&self, source: &str, tree: &usvg::Tree) -> String {
        let drawn = regex!("<(polyline|polygon|circle|rect) [^>]*>|<title>[^<]*</title>");
        let options = usvg::WriteOptions {
            coordinates_precision: 2,
            transforms_precision: 4,
            indent: usvg::Indent::None,
            ..Default::default()
        };
        let outlined = tree.to_string(&options);
        let inner = |svg: &'_ str| {
            svg.split_once('>')
                .and_then(|(_, rest)| rest.trim_end().strip_suffix("</svg>"))
                .unwrap_or_default()
                .to_owned()
        };
        let text = drawn.replace_all(&inner(source), "").into_owned();
        let (width, height) = (self.canvas.width, self.canvas.height);
        let shown = match self.size.and_then(|size| size.magnification) {
            Some(times) => [width, height].map(|it| format!("{:.0}", it * times)),
            None => [width, height].map(|length| format!("{:.2}mm", length / PIXELS_PER_INCH * 25.4)),
        };
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{}\" height=\"{}\" viewBox=\"0 0 {width:.2} {height:.2}\">\n\
             <rect width=\"100%\" height=\"100%\" fill=\"#FFFFFF\"/>\n\
             <g opacity=\"0\" font-family=\"{FONT}, sans-serif\" font-size=\"12\">{text}</g>\n{}\n</svg>\n",
            shown[0],
            shown[1],
            inner(&outlined)
        )
    }

    fn png(&self, tree: &usvg::Tree) -> Result<Vec<u8>> {
        let times = self.size.and_then(|size| size.magnification).unwrap_or(PRINT_MAGNIFICATION);
        let [wide, high] =
            [self.canvas.width, self.canvas.height].map(|length| (length * times).round() as u32);
        let mut picture = tiny_skia::Pixmap::new(wide, high).ok_or_else(|| failed("it is too large"))?;
        picture.fill(tiny_skia::Color::WHITE);
        resvg::render(
            tree,
            tiny_skia::Transform::from_scale(times as f32, times as f32),
            &mut picture.as_mut(),
        );
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, wide, high);
        encoder.set_color(png::ColorType::Rgb);
        // With its resolution, LaTeX and word processors place it at the size that was asked for.
        let per_metre = (times * PIXELS_PER_INCH / 0.0254).round() as u32;
        encoder.set_pixel_dims(Some(png::PixelDimensions {
            xppu: per_metre,
            yppu: per_metre,
            unit: png::Unit::Meter,
        }));
        let opaque = Vec::from_iter(picture.data().chunks(4).flat_map(|pixel| &pixel[..3]).copied());
        encoder.write_header().and_then(|mut writer| writer.write_image_data(&opaque)).map_err(failed)?;
        Ok(bytes)
    }

    /// The letters of its text that the font lacks.
    pub fn missing_letters(&self) -> String {
        let Ok(face) = ttf_parser::Face::parse(dejavu::sans::regular(), 0) else { return String::new() };
        let source = self.canvas.svg();
        let missing =
            source.chars().filter(|letter| !letter.is_ascii() && face.glyph_index(*letter).is_none());
        std::collections::BTreeSet::from_iter(missing).into_iter().collect()
    }
}

//! The lines of a record that say where in the program its time went. A site is an MPI call or an OpenMP region, or
//! the program's `start` or `exit`. Sites and modules are numbered from 0, and an ADDRESS is `@MODULE:HEX_OFFSET`.
//!
//! ```text
//! module NUMBER BYTES PATH
//! site NAME TIME DETAIL [ADDRESS [CALLER]]   DETAIL is a call's time inside regions, or the threads' work in a region
//! stretch FROM TO TIME                       the main thread's time from one site to the next
//! sample FROM TO TIME ADDRESS                the part of that which was sampled here
//! late SITE TIME ADDRESS                     sampled work in a region, while another thread waited
//! wait SITE TIME ADDRESS                     waiting in a region, at a barrier or a lock
//! ```

use super::record::seconds;

#[derive(Clone, Copy)]
pub struct Address {
    pub module: usize,
    pub offset: u64,
}

pub struct Site {
    pub name: String,
    pub time: f64,
    pub detail: f64,
    pub address: Option<Address>,
    /// The call into the library that holds `address`, if that is near.
    pub caller: Option<Address>,
}

pub struct Stretch {
    pub from: usize,
    pub to: usize,
    pub time: f64,
}

/// Time that was seen at one address of a region.
pub struct InRegion {
    pub site: usize,
    pub time: f64,
    pub address: Address,
}

#[derive(Default)]
pub struct Sites {
    pub modules: Vec<String>,
    pub sites: Vec<Site>,
    pub stretches: Vec<Stretch>,
    pub samples: Vec<(Stretch, Address)>,
    pub late: Vec<InRegion>,
    pub waits: Vec<InRegion>,
}

impl Sites {
    /// Gives nothing for a line that is damaged, or of another kind.
    pub fn add(&mut self, words: &[&str]) -> Option<()> {
        match *words {
            ["module", number, _, ref path @ ..] if number.parse() == Ok(self.modules.len()) => {
                self.modules.push(path.join(" "))
            }
            ["site", name, time, detail, ref addresses @ ..] if addresses.len() <= 2 => {
                let addresses: Vec<_> = addresses.iter().map(|it| self.address(it)).collect::<Option<_>>()?;
                self.sites.push(Site {
                    name: name.to_owned(),
                    time: seconds(time)?,
                    detail: seconds(detail)?,
                    address: addresses.first().copied(),
                    caller: addresses.get(1).copied(),
                });
            }
            ["stretch", from, to, time] => self.stretches.push(self.stretch(from, to, time)?),
            ["sample", from, to, time, address] => {
                self.samples.push((self.stretch(from, to, time)?, self.address(address)?))
            }
            ["late", site, time, address] => self.late.push(self.in_region(site, time, address)?),
            ["wait", site, time, address] => self.waits.push(self.in_region(site, time, address)?),
            _ => return None,
        }
        Some(())
    }

    /// Gives back the spare room, since the records of all ranks are held at once.
    pub fn shrink(&mut self) {
        self.sites.shrink_to_fit();
        self.stretches.shrink_to_fit();
        self.samples.shrink_to_fit();
    }

    fn site(&self, number: &str) -> Option<usize> {
        number.parse().ok().filter(|number| *number < self.sites.len())
    }

    fn address(&self, text: &str) -> Option<Address> {
        let (module, offset) = text.strip_prefix('@')?.split_once(':')?;
        let module = module.parse().ok().filter(|module| *module < self.modules.len())?;
        Some(Address { module, offset: u64::from_str_radix(offset, 16).ok()? })
    }

    fn stretch(&self, from: &str, to: &str, time: &str) -> Option<Stretch> {
        Some(Stretch { from: self.site(from)?, to: self.site(to)?, time: seconds(time)? })
    }

    fn in_region(&self, site: &str, time: &str, address: &str) -> Option<InRegion> {
        Some(InRegion { site: self.site(site)?, time: seconds(time)?, address: self.address(address)? })
    }
}

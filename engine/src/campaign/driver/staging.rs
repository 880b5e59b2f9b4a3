//! The files of a new batch: its script, a table of steps for each job, and its manifest.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use crate::decide::batch::NewBatch;
use crate::decide::packing;
use crate::error::{OnDisk, Result};
use crate::job::script::{self, Entry, Job};
use crate::job::step::{self, StepPaths};
use crate::model::digest::Digest;
use crate::model::files::Program;
use crate::model::graph::Node;
use crate::model::ledger::Ledger;
use crate::model::step::StepKind;
use crate::plan::Plan;
use crate::scheduler::{self, JobRequest};
use crate::snapshot::remembered;
use crate::stale::Survey;
use crate::store::manifest::{BatchManifest, Home, KeyRecord};
use crate::store::{layout, lease};
use crate::transport::{Script, Site};

/// A batch with its script and the command that submits it, of which nothing has been written yet.
pub struct Staged<'a> {
    plan: &'a Plan,
    ledger: &'a Ledger,
    site: &'a Site,
    new: &'a NewBatch,
    survey: &'a Survey,
    intact: IntactPrograms,
    pub job_script: String,
    pub submission: Script,
}

/// Knows whether each prebuilt program is still as it was pinned. Each is hashed only once.
#[derive(Default)]
pub struct IntactPrograms(RefCell<HashMap<Digest, bool>>);

impl IntactPrograms {
    pub fn check(&self, site: &Site, program: &Program) -> bool {
        let unchanged =
            || remembered::digest(Path::new(&program.original)).is_ok_and(|digest| digest == program.digest);
        site.transport.is_local()
            && *self.0.borrow_mut().entry(Digest::of(&program.original)).or_insert_with(unchanged)
    }
}

/// The folder of the attempt that stands for a prerequisite, relative to the campaign's.
pub fn dir_of_prerequisite(plan: &Plan, ledger: &Ledger, index: u32) -> Option<String> {
    ledger.counting(plan.graph.slot_of_prerequisite(index)).map(|attempt| ledger.dir(attempt.id))
}

impl<'a> Staged<'a> {
    pub fn new(
        plan: &'a Plan,
        ledger: &'a Ledger,
        site: &'a Site,
        new: &'a NewBatch,
        survey: &'a Survey,
        max_fails: Option<u32>,
    ) -> Result<Self> {
        let (batch, scheduler) = (&new.batch, scheduler::named(&new.batch.scheduler)?);
        let allocation = &new.plan.allocation.clone().unwrap_or_default();
        let header = &scheduler.header(allocation, plan.header.as_ref())?;
        let earlier = || new.after.iter().map(|number| &ledger.batches[number]);
        let has_runs = batch.kind == StepKind::Run;
        let job_script = script::script(&Job {
            root: &site.root(batch.workplace.as_deref()),
            folder: &batch.folder(),
            token: &batch.token,
            header,
            scheduler: scheduler.job_functions(),
            allocation: new.plan.allocation.as_ref(),
            lanes: batch.lanes.min(new.attempts.len() as u32),
            max_fails: if has_runs { max_fails } else { None },
            after: &Vec::from_iter(earlier().map(|earlier| site.batch_folder(earlier))),
        })?;
        let after = &Vec::from_iter(earlier().filter_map(|earlier| earlier.job.as_deref()));
        let submission = scheduler.submission(site, &JobRequest { batch, allocation, header, after });
        Ok(Self {
            plan,
            ledger,
            site,
            new,
            survey,
            intact: IntactPrograms::default(),
            job_script,
            submission,
        })
    }

    /// The entries of one job's table.
    pub fn entries(&self, task: usize) -> impl Iterator<Item = Result<String>> {
        let Self { plan, ledger, site, new, .. } = *self;
        let root = site.root(new.batch.workplace.as_deref());
        new.batch.tasks[task].steps.clone().zip(&new.plan.packs[task]).map(move |(number, work)| {
            let dir = &new.batch.step_dir(number);
            let at = StepPaths {
                root: &root,
                dir,
                dir_of: &|need| dir_of_prerequisite(plan, ledger, need).unwrap_or_default(),
                repeat: work.slot.repeat,
                is_intact: &|program| self.intact.check(site, program),
            };
            let entry = Entry {
                number,
                dir,
                timeout: work.timeout,
                memory: if new.batch.is_queued() { None } else { work.memory },
                budget: packing::budget(plan, work),
                needs: &Vec::from_iter(
                    new.attempts[number as usize].needs.iter().map(|need| ledger.dir(*need)),
                ),
                used: self.survey.list_of_code(work.node).map(|list| list.name),
            };
            Ok(script::entry(&entry, &step::text(plan, work.node, &at)?))
        })
    }

    /// Writes the batch's folder in the campaign, and returns what its keys stand for.
    pub fn write(&self) -> Result<Vec<KeyRecord>> {
        let NewBatch { batch, attempts, plan, .. } = self.new;
        let folder = self.site.campaign_dir.join(batch.folder());
        fs::create_dir_all(&folder).on("create", &folder)?;
        for task in 0..plan.packs.len() {
            write_file(&folder.join(layout::steps(task as u32)), |out, path| {
                self.entries(task).try_for_each(|entry| out.write_all(entry?.as_bytes()).on("write", path))
            })?;
        }
        write_file(&folder.join(layout::JOB_SCRIPT), |out, path| {
            out.write_all(self.job_script.as_bytes()).on("write", path)
        })?;
        let nodes: BTreeSet<Node> = plan.work().map(|work| work.node).collect();
        let lists = nodes.iter().filter_map(|node| self.survey.list_of_code(*node));
        for (name, text) in HashMap::<usize, &str>::from_iter(lists.map(|list| (list.name, &*list.text))) {
            let path = folder.join(format!("used.{name}"));
            fs::write(&path, text).on("write", &path)?;
        }
        let manifest = BatchManifest {
            batch: batch.clone(),
            attempts: attempts.into(),
            keys: nodes.into_iter().map(|node| self.key_record(node)).collect::<Result<_>>()?,
            root: Some(self.site.root(batch.workplace.as_deref())),
            home: Some(Home { host: lease::host(), dir: self.site.campaign_dir.clone() }),
        };
        write_file(&folder.join(layout::MANIFEST), |out, path| {
            serde_json::to_writer(out, &manifest).map_err(std::io::Error::from).on("write", path)
        })?;
        Ok(manifest.keys)
    }

    fn key_record(&self, node: Node) -> Result<KeyRecord> {
        let mut setting = self.plan.setting(node)?;
        setting.params.shrink_to_fit();
        Ok(KeyRecord {
            key: self.plan.key(node),
            // A copy has no spare room, which a record for each of many points would multiply.
            identity: self.plan.identity_of(node)?.as_str().to_owned(),
            shape: setting.shape,
            profiler: setting.profiler.to_string(),
            params: setting.params,
        })
    }
}

fn write_file(path: &Path, fill: impl FnOnce(&mut BufWriter<File>, &Path) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::new(File::create(path).on("create", path)?);
    fill(&mut out, path)?;
    out.flush().on("write", path)
}

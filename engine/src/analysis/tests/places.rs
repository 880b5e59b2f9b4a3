//! The efficiency probe's places as a source of losses.

use super::assert_says;
use crate::analysis::View;
use crate::analysis::testing::*;
use crate::model::dataset::Dataset;
use crate::model::measure::Measurement;
use crate::model::value::Value;
use crate::output::findings::sentences;

/// `labels` are words such as `kind=mpi`. A site is `NAME@LOCATION`.
fn value(metric: &str, labels: &str, seconds: f64) -> Measurement {
    labels.split(' ').fold(Measurement::new(metric, seconds, Some("s")), |value, label| {
        let (name, text) = label.split_once('=').unwrap();
        let Some((text, location)) = text.split_once('@') else {
            return value.labelled(name, Value::text(text));
        };
        let its_location = if name == "name" { "location".to_owned() } else { format!("{name}_location") };
        value.labelled(name, Value::text(text)).labelled(&its_location, Value::text(location))
    })
}

/// A curve of two points. A place with `work` is a cause.
fn curve(over: &str, one: &[(&str, f64)], four: &[(&str, f64)]) -> Dataset {
    Study::new().numbers(over, [1, 4]).measure(|point, _| {
        let cores = point.shape.cores() as f64;
        let metric = |labels: &str| if labels.contains("work") { "place_cause" } else { "place_time" };
        let places = if cores == 1.0 { one } else { four };
        let mut values =
            Vec::from_iter(places.iter().map(|(labels, seconds)| value(metric(labels), labels, *seconds)));
        let all: f64 = values.iter().filter(|it| it.metric == "place_time").map(|it| it.value).sum();
        values.push(time(all / cores));
        values
    })
}

fn shares(dataset: &Dataset) -> String {
    let share = |row: serde_json::Value| {
        format!("{} {}", row["name"].as_str().unwrap(), row["share"].as_f64().unwrap().round() + 0.0)
    };
    Vec::from_iter(rows(View::Losses, dataset).into_iter().map(share)).join(", ")
}

#[test]
fn a_wait_is_told_with_the_work_that_is_late() {
    let step = "kind=code after=MPI_Allreduce@s.c:9 name=MPI_Allreduce@s.c:9";
    let sum = "kind=mpi name=MPI_Allreduce@s.c:9";
    let late = format!("{sum} work=chemistry(int)@chem.c:40");
    let dataset = curve(
        "ranks",
        &[(step, 40.0), ("kind=start", 4.0)],
        &[(step, 40.0), (sum, 28.0), (&late, 25.0), ("kind=start", 16.0)],
    );
    assert_eq!(
        shares(&dataset),
        "MPI_Allreduce 70, launch and exit 30, code before MPI_Allreduce 0, other 0"
    );
    assert_says(
        &sentences(&dataset),
        "70% of the loss at 4 ranks is waiting in MPI_Allreduce (s.c:9) for ranks that are late from chemistry \
         (chem.c:40). If that scaled, the run would be 1.5× faster.",
    );
}

#[test]
fn work_is_compared_as_a_whole_where_only_one_point_exchanges_a_halo() {
    let output = ("kind=code after=MPI_Allreduce@s.c:9 name=MPI_Barrier@s.c:12", 1.0);
    let dataset = curve(
        "ranks",
        &[("kind=code after=MPI_Barrier@s.c:12 name=MPI_Allreduce@s.c:9", 40.0), output],
        &[
            ("kind=code after=MPI_Barrier@s.c:12 name=MPI_Sendrecv@s.c:5", 30.0),
            ("kind=mpi name=MPI_Sendrecv@s.c:5", 5.0),
            ("kind=code after=MPI_Sendrecv@s.c:5 name=MPI_Allreduce@s.c:9", 12.0),
            (output.0, 4.0),
        ],
    );
    assert_eq!(
        shares(&dataset),
        "MPI_Sendrecv 50, code before MPI_Barrier 30, code before MPI_Sendrecv 20, other 0"
    );
}

#[test]
fn serial_code_is_blamed_on_the_function_that_grows_and_not_on_the_longest() {
    let serial = "kind=code after=solve@s.c:3 name=solve@s.c:3";
    let region = ("kind=region name=solve@s.c:3", 30.0);
    let [even, grows] = ["pack@p.c:1", "sort@q.c:2"].map(|work| format!("{serial} work={work}"));
    let at = |sort: f64| [region, (serial, 50.0 + sort), (&*even, 50.0), (&*grows, sort)];
    let dataset = curve("threads", &at(10.0), &at(40.0));
    assert_eq!(rows(View::Losses, &dataset)[0]["kind"], "region");
    assert_says(
        &sentences(&dataset),
        "is in the serial code before the parallel region in solve (s.c:3), above all in sort (q.c:2).",
    );
}

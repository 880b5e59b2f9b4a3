//! `perf stat` on CPUs with two kinds of core, and with top-down rows.

use super::Parsed;

/// A row of `-x ';'` from a run of one second.
fn row(count: &str, event: &str, percent: f64) -> String {
    format!("{count};;{event};{:.0};{percent:.2};;\n", percent * 1e7)
}

#[test]
fn each_kind_counts_for_the_time_spent_on_it_in_every_form() {
    let json = |count, event, percent: u32| {
        format!(
            "{{\"counter-value\" : \"{count}.000000\", \"unit\" : \"\", \"event\" : \"{event}\", \
             \"event-runtime\" : {percent}000, \"pcnt-running\" : {percent}.00}}\n"
        )
    };
    let forms = [
        row("2000", "cpu_atom/cycles/u", 25.0)
            + &row("4000", "cpu_core/cycles/u", 75.0)
            + ";750000000;75.00;;;;TopdownL1 (cpu_core)\n;;;;;30.0;%  tma_retiring\n;250000000;25.00;;;9.0;%  tma_retiring\n",
        json(2000, "cpu_atom/cycles/u", 25)
            + &json(4000, "cpu_core/cycles/u", 75)
            + "{\"event-runtime\" : 75000, \"pcnt-running\" : 75.00, \"metricgroup\" : \"TopdownL1\"}\n",
        "  2,000  cpu_atom/cycles/u  #  2.000 GHz  (25.00%)\n  4,000  cpu_core/cycles/u  #  4.000 GHz  (75.00%)\n\
           TopdownL1 (cpu_core)  #  30.0 %  tma_backend_bound\n  #  70.0 %  tma_retiring  (75.00%)\n\
           TopdownL1  #  9.0 %  tma_retiring\n 1.0 seconds time elapsed\n"
            .to_owned(),
    ];
    for form in forms {
        Parsed::text("perf-stat", form)
            .count(3)
            .has("counter event=cycles:u", 3500.0)
            .has("counter event=cpu_atom/cycles/u", 500.0)
            .has("counter event=cpu_core/cycles/u", 3000.0)
            .problems(&[])
            .warnings(&[]);
    }
}

#[test]
fn ranks_on_different_kinds_add_up() {
    let on_core = row("<not counted>", "cpu_atom/cycles/", 0.0) + &row("4000", "cpu_core/cycles/", 100.0);
    let on_both = row("2000", "cpu_atom/cycles/", 50.0) + &row("4000", "cpu_core/cycles/", 50.0);
    Parsed::text("perf-stat", &on_core).count(2).has("counter event=cycles", 4000.0).warnings(&[]);
    Parsed::text("perf-stat", format!("{on_core}{on_both}")).has("counter event=cycles", 7000.0);
    Parsed::ranks("perf-stat", &[("rank-0.a.csv", on_core), ("rank-1.a.csv", on_both)], 2)
        .has("counter event=cycles", 7000.0)
        .has("counter event=cpu_atom/cycles/", 1000.0)
        .has("rank_counter event=cycles rank=1", 3000.0)
        .warnings(&[]);
}

#[test]
fn multiplexing_whole_cpus_and_a_kind_without_the_event() {
    let both = |atom, atom_percent, core_percent| {
        let rows =
            row(atom, "cpu_atom/cycles/", atom_percent) + &row("4000", "cpu_core/cycles/", core_percent);
        Parsed::text("perf-stat", rows)
    };
    both("2000", 10.0, 30.0).has("counter event=cycles", 3500.0).warnings(&["multiplexed"]);
    both("2000", 100.0, 100.0).has("counter event=cycles", 6000.0).warnings(&[]);
    both("<not supported>", 100.0, 100.0).has("counter event=cycles", 4000.0);
    let with_hole = both("<not supported>", 100.0, 60.0);
    assert_eq!(
        with_hole.warnings(&["multiplexed", "unsupported_counter"]).find("counter event=cycles"),
        None
    );
}

#[test]
fn percentages_that_perf_cut_down_to_whole_numbers_lose_no_count() {
    let both = |atom_time, atom_percent, core_time, core_percent| {
        let atom = format!("100000,,cpu_atom/cycles/,{atom_time},{atom_percent}.00,,\n");
        Parsed::text("perf-stat", format!("{atom}1000,,cpu_core/cycles/,{core_time},{core_percent}.00,,\n"))
    };
    both(6, 0, 994, 99)
        .has("counter event=cpu_atom/cycles/", 600.0)
        .has("counter event=cycles", 1594.0)
        .warnings(&[]);
    both(19, 1, 981, 98).has("counter event=cycles", 2881.0).warnings(&[]);
    both(4995, 49, 4995, 49).has("counter event=cycles", 50_500.0).warnings(&[]);
}

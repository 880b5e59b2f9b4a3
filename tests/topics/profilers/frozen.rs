//! A frozen program that finds its libraries by RPATH, as conda's llama.cpp does.

use crate::support::Study;

/// `bin/app` needs `libouter.so`, which needs `libinner.so`. Only that one is frozen, and each run rebuilds it first.
fn installed(rpath: &str) -> Study {
    let study = Study::new(
        r#"
        [run]
        binary = "bin/app"
        snapshot = ["lib/libinner.so"]
        before = 'cc -shared -fPIC -DVERSION=2 "$TOP/inner.c" -o "$TOP/lib/libinner.so"'
        command = "{{binary}}"
        [metrics]
        version = { regex = 'version (\d)' }
        "#,
    );
    study.write("inner.c", "int inner(void) { return VERSION; }");
    study.write("outer.c", "int inner(void); int outer(void) { return inner(); }");
    study.write(
        "app.c",
        "#include <stdio.h>\nint outer(void); int main(void) { printf(\"version %d\\n\", outer()); }",
    );
    let build = format!(
        "mkdir bin lib; cc -shared -fPIC -DVERSION=1 inner.c -o lib/libinner.so
         cc -shared -fPIC outer.c -o lib/libouter.so -Llib -linner -Wl,--disable-new-dtags,-rpath,{rpath}
         cc app.c -o bin/app -Llib -louter -Wl,--disable-new-dtags,-rpath-link,lib,-rpath,'$ORIGIN/../lib'"
    );
    assert!(study.program("bash").args(["-ec", &build]).status().unwrap().success());
    let top = study.dir.display().to_string();
    study.with_env("TOP", &top)
}

#[test]
fn the_copy_finds_the_libraries_that_stayed_and_loads_the_frozen_one() {
    let study = installed("'$ORIGIN'");
    study.ok("run study.toml");
    assert_eq!(study.values("version"), [1.0]);
}

#[test]
fn an_rpath_that_passes_over_the_frozen_library_is_refused() {
    installed("\"$PWD/lib\"").scalerun("run study.toml").exits(1).says("not its frozen copy");
}

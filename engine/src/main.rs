fn main() -> std::process::ExitCode {
    scalerun::main()
}

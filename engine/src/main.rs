fn main() {
    scalerun::main()
}

fn main() -> std::process::ExitCode {
    zz::cli::main()
}

fn main() -> std::process::ExitCode {
    nimsync::cli::main()
}

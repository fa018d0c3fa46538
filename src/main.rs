fn main() -> std::process::ExitCode {
    paidonce::cli::main()
}

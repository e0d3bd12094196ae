fn main() -> std::process::ExitCode {
    pi_subagent_host::main()
}

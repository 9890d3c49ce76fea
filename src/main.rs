//! The `unstuck` command.

fn main() -> std::process::ExitCode {
    unstuck::main()
}

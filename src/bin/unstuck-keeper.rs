//! The small process that keeps one run. The engine starts it.

fn main() -> std::process::ExitCode {
    unstuck::keeper_main()
}

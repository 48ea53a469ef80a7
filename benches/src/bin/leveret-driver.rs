//! Leveret's driver.

fn main() -> anyhow::Result<()> {
    leveret_benches::driver::main(leveret_benches::leveret::run)
}

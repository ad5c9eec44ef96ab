pub fn translate(_: &crate::args::Workflow) -> anyhow::Result<String> {
    anyhow::bail!("x")
}

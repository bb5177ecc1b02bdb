//! `usher crds`: prints the CustomResourceDefinitions.

use usher_api::{UnknownPodFields, crds_with};

use crate::terminal::print;

const EXAMPLES: &str = "\
Examples:
  usher crds | kubectl apply -f -";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Store Pod template fields that are newer than usher. kubectl then no longer points out misspelt ones.
    #[arg(long)]
    preserve_unknown_pod_fields: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let unknown =
        if args.preserve_unknown_pod_fields { UnknownPodFields::Preserve } else { UnknownPodFields::Prune };
    for crd in crds_with(unknown) {
        print(format_args!("---\n{}", serde_saphyr::to_string(&crd)?.trim_end()))?;
    }
    Ok(())
}

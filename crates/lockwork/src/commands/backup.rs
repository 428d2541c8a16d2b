//! `lockwork backup`.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use lockwork_core::{Code, Error, Result, inert_line};
use lockwork_engine::Home;

use crate::config::ConfigFile;
use crate::host::{self, Host};
use crate::terminal::{self, Format};

#[derive(clap::Args)]
pub struct BackupArgs {
    /// A folder that does not exist yet. To restore, use a copy of it as LOCKWORK_HOME
    path: PathBuf,
    /// Include the secret key, and the secrets in config.toml; the backup alone then reveals all
    #[arg(long)]
    with_secrets: bool,
}

pub async fn run(args: BackupArgs, format: Format) -> Result<()> {
    let (host, path) = (Host::new()?, host::directory()?.join(&args.path));
    check_home(&host)?;
    let unwritable = |cause| unwritable(&path, cause);
    if path.symlink_metadata().is_ok() {
        return Err(unwritable(ErrorKind::AlreadyExists.into()));
    }
    let parent = path.parent().unwrap_or(&path);
    // Under another name until it is whole.
    let mut draft = tempfile::Builder::new();
    draft.prefix(".lockwork-backup-").permissions(Permissions::from_mode(0o700));
    let draft = draft.tempdir_in(parent).map_err(unwritable)?;

    let (engine, mut config, mut left_out) =
        (host.engine().await?, host.config_file().read()?, Vec::new());
    if args.with_secrets {
        engine.back_up_secret_key(draft.path()).await?;
    } else {
        (config, left_out) = config.without_secrets()?;
        let is_given = host.variable(Home::SECRET_KEY_VARIABLE).is_some();
        let key = if is_given { Home::SECRET_KEY_VARIABLE } else { Home::SECRET_KEY_FILE };
        left_out.insert(0, key.to_owned());
    }
    engine.back_up_store(draft.path()).await?;
    write_private(&ConfigFile::in_home(draft.path()).path(), config.text())
        .and_then(|()| put_in_place(draft.path(), &path, parent))
        .map_err(unwritable)?;
    announce(&host, &path, &left_out, format)
}

/// A backup of the wrong home would be found out only at the restore.
fn check_home(host: &Host) -> Result<()> {
    if host.variable("LOCKWORK_URL").is_some() {
        return Err(Error::new(
            Code::InvalidRequest,
            "LOCKWORK_URL is set, but a backup is made from a home's files, not through a server",
            "on the server's machine, with its LOCKWORK_HOME: env -u LOCKWORK_URL lockwork backup PATH",
        ));
    }
    if !Home::new(host.home_path().to_owned(), None).has_store() {
        let message = format!("there is no store to back up in {}", host.home_path().display());
        return Err(Error::new(Code::NotFound, message, "set LOCKWORK_HOME as the server has it"));
    }
    Ok(())
}

fn write_private(path: &Path, text: &str) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(text.as_bytes()).and_then(|()| file.sync_all())
}

fn put_in_place(draft: &Path, path: &Path, parent: &Path) -> io::Result<()> {
    File::open(draft)?.sync_all()?;
    // This fails if anything has taken the name meanwhile, and the rename replaces only it.
    fs::create_dir(path)?;
    fs::rename(draft, path)?;
    File::open(parent)?.sync_all()
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    let path = path.display();
    match cause.kind() {
        ErrorKind::AlreadyExists => Error::new(
            Code::AlreadyExists,
            format!("{path} exists, and a backup replaces nothing"),
            "name a folder that does not exist yet",
        ),
        kind => Error::new(
            Code::InvalidRequest,
            format!("could not write a backup to {path}: {kind}"),
            "name a new folder within one that you can write, on a disk with room",
        ),
    }
}

fn announce(host: &Host, path: &Path, left_out: &[String], format: Format) -> Result<()> {
    let (home, path) = (host.home_path().to_string_lossy(), path.to_string_lossy());
    if format == Format::Json {
        return terminal::print_json(
            &serde_json::json!({"home": home, "path": path, "leftOut": left_out}),
        );
    }
    let secrets = match left_out {
        [] => "It holds the secret key: whoever reads it can read every stored secret.".to_owned(),
        names => format!("Left out, and needed for a restore: {}", names.join(", ")),
    };
    terminal::print_lines(
        [format!("Backed up {home} to {path}"), secrets].map(|it| inert_line(&it).into_owned()),
    )
}

//! Certificates for TLS.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::output_of;

/// Writes an authority `NAME-ca.pem`, and `NAME.pem` and `NAME.key` for this host from it.
pub fn certify(folder: &Path, name: &str, host: &str) -> [PathBuf; 3] {
    let issue = |options: String| {
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        let words = new.split(' ').chain(options.split(' '));
        output_of(Command::new("openssl").args(words).current_dir(folder));
    };
    issue(format!("-subj /CN={name}-ca -keyout {name}-ca.key -out {name}-ca.pem"));
    issue(format!(
        "-subj /CN={name} -keyout {name}.key -out {name}.pem -CA {name}-ca.pem \
         -CAkey {name}-ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName={host}"
    ));
    ["-ca.pem", ".pem", ".key"].map(|ending| folder.join(format!("{name}{ending}")))
}

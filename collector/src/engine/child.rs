//! The child process's side: load the library and let ClickHouse run. The project's only `unsafe`.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::mem::ManuallyDrop;
use std::path::Path;

use libloading::Library;
use reach_schemas::root_cause;

use super::EngineError;

/// Its inserts and merges go after calls, and its queries before the index and the summaries.
const NICENESS: i32 = 3;

/// Runs ClickHouse on the `config.xml` and `start.sql` of a folder, until standard input closes.
pub fn run(library: &Path, folder: &Path) -> Result<(), EngineError> {
    serve(library, folder).map_err(|error| EngineError::Run(root_cause(&*error)))
}

fn serve(library: &Path, folder: &Path) -> Result<(), Box<dyn std::error::Error>> {
    crate::cpu::yield_to_requests(NICENESS);
    // ClickHouse fails to fsync a folder under a relative path.
    let folder = std::path::absolute(folder)?;
    // The engine of a collector that was just killed may still be closing these files.
    let lock = File::create(folder.join("lock"))?;
    lock.lock()?;

    let [data, config, start] = ["data", "config.xml", "start.sql"].map(|name| folder.join(name));
    #[rustfmt::skip]
    let words: [&OsStr; 8] = [
        "clickhouse".as_ref(), "--path".as_ref(), data.as_ref(), "--config-file".as_ref(), config.as_ref(),
        "--queries-file".as_ref(), start.as_ref(), "/dev/stdin".as_ref(),
    ];
    let words =
        words.iter().map(|word| CString::new(word.as_encoded_bytes())).collect::<Result<Vec<_>, _>>()?;
    let mut arguments: Vec<*mut c_char> = words.into_iter().map(CString::into_raw).collect();
    let count = c_int::try_from(arguments.len())?;
    arguments.push(std::ptr::null_mut());

    // SAFETY: the signatures are those of chdb.h. The arguments are never freed, and the library is never
    // unloaded, since its threads may outlive the call. The message belongs to the result, which is kept too.
    let failure = unsafe {
        let library = ManuallyDrop::new(Library::new(library)?);
        let query: libloading::Symbol<unsafe extern "C" fn(c_int, *mut *mut c_char) -> *mut c_void> =
            library.get("chdb_query_cmdline")?;
        let error_of: libloading::Symbol<unsafe extern "C" fn(*mut c_void) -> *const c_char> =
            library.get("chdb_result_error")?;
        let result = query(count, arguments.as_mut_ptr());
        let message = if result.is_null() { std::ptr::null() } else { error_of(result) };
        (!message.is_null()).then(|| CStr::from_ptr(message).to_string_lossy().into_owned())
    };
    failure.map_or(Ok(()), |message| Err(message.into()))
}

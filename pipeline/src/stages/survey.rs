//! Survey: the columns and row groups of some files.

use serde::{Deserialize, Serialize};

use super::{Stage, Task};
use crate::Error;
use crate::source::{FileSurvey, Reader, SourceFile, Wanted};

#[derive(Serialize, Deserialize)]
pub(crate) struct Survey {
    pub files: Vec<SourceFile>,
    pub wanted: Wanted,
}

impl Task for Survey {
    const STAGE: Stage = Stage::Survey;
    type Output = Vec<FileSurvey>;

    fn memory(&self) -> u64 {
        16 << 20
    }

    fn run(&self) -> Result<Vec<FileSurvey>, Error> {
        let (files, mut surveys): (Vec<_>, _) =
            (self.files.iter().map(|file| (file, Vec::new())).collect(), Vec::new());
        Reader::each(&files, &self.wanted, |_, reader| reader.survey().map(|survey| surveys.push(survey)))?;
        Ok(surveys)
    }
}

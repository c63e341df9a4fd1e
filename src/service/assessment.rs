//! The handlers of the assessment calls.
//!
//! A call works on the pool in turns of a few milliseconds, and stays only a few turns ahead of
//! what the caller has read. So it never holds a thread for long, nor much memory.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use prost::Message;
use tokio::task::JoinHandle;
use tokio_stream::Stream;
use tonic::{Request, Status, service::Routes};

use super::{Answer, Outlet, Pieces, Right, Rights, Service, answer};
use crate::{
    actor::Handle,
    allocator::Reuse,
    assess::{self, Assessor, Finding, Steps, limits},
    model::{Error, Result, SeriesName, limits::check},
    series::Stored,
    wire::{
        assessment::{self as wire, Selection, Subject},
        proto::{
            self,
            assessment_service_server::{AssessmentService, AssessmentServiceServer, SERVICE_NAME},
        },
    },
};

/// A turn ends with the step that takes it past either of these.
const TURN_TIME: Duration = Duration::from_millis(4);
const TURN_BYTES: usize = 256 << 10;
/// Snapshots that are taken together, and held until all are answered.
const SERIES_PER_PAGE: usize = 128;
/// The most that is put in one job, unless it is a single series.
const SERIES_PER_LOT: usize = 16;
const READINGS_PER_LOT: usize = 32_768;
/// Jobs of one call that are started before the first of them is sent.
const JOBS_AT_ONCE: usize = 4;

/// The names under which health checks find these calls.
pub(crate) const SERVICES: [&str; 1] = [SERVICE_NAME];

pub(super) fn add_to(routes: Routes, service: Service) -> Routes {
    routes.add_service(AssessmentServiceServer::new(service))
}

#[tonic::async_trait]
impl AssessmentService for Service {
    type CountPeriodsAboveStream = Turns<proto::CountPeriodsAboveResponse>;
    type AssessStream = Turns<proto::AssessResponse>;

    async fn count_periods_above(
        &self,
        call: Request<proto::CountPeriodsAboveRequest>,
    ) -> Answer<Self::CountPeriodsAboveStream> {
        answer(count(self, Rights::of(&call), call.into_inner()).await)
    }

    async fn assess(&self, call: Request<proto::AssessRequest>) -> Answer<Self::AssessStream> {
        answer(assess(self, Rights::of(&call), call.into_inner()).await)
    }

    async fn list_norms(
        &self,
        call: Request<proto::ListNormsRequest>,
    ) -> Answer<proto::ListNormsResponse> {
        let choices = call.into_inner().norms;
        answer(self.actor.work(move || list_norms(&choices)).await.flatten())
    }
}

fn list_norms(choices: &[proto::NormChoice]) -> Result<proto::ListNormsResponse> {
    let chosen = wire::parse_norms(choices)?;
    let norms = if chosen.is_empty() { assess::catalogue() } else { &chosen };
    Ok(proto::ListNormsResponse {
        norms: norms.iter().map(|norm| wire::encode_norm(norm)).collect(),
    })
}

async fn count(
    service: &Service,
    rights: Rights,
    request: proto::CountPeriodsAboveRequest,
) -> Result<Turns<proto::CountPeriodsAboveResponse>> {
    let (question, across) = wire::parse_question(&request)?;
    let mut pages = Pages::new(service, rights, request.series).await?;
    let encode: Encode<_, _> = |subject, finding| subject.encode_counted(finding);
    if !across {
        return Ok(answer_each(
            pages,
            move |stored| assess::count(&stored.series, &question),
            encode,
        ));
    }
    let mut all = Vec::new();
    while let Some(page) = pages.next().await? {
        all.extend(page);
        check(all.len(), limits::SERIES_PER_MEAN, "or more series in one mean")?;
    }
    let steps = service.actor.work(move || assess::count_across(&all, &question)).await??;
    let job = Job::start(service, Box::new(encoded(None, steps, encode)));
    Ok(Turns::new(service.pieces(|outlet| async move { job.finish(&outlet).await })))
}

async fn assess(
    service: &Service,
    rights: Rights,
    mut request: proto::AssessRequest,
) -> Result<Turns<proto::AssessResponse>> {
    let pages = Pages::new(service, rights, request.series.take()).await?;
    let plan = service.actor.work(move || wire::parse_plan(&request)).await??;
    let steps = move |stored: &Stored| Assessor::steps(&stored.series, &plan);
    Ok(answer_each(pages, steps, |subject, finding| subject.encode_assessed(finding)))
}

/// Snapshots of the selected series, in the order of their names.
struct Pages {
    service: Service,
    rights: Rights,
    /// `None` after the last page.
    rest: Option<Selection>,
    after: Option<SeriesName>,
}

impl Pages {
    async fn new(
        service: &Service,
        rights: Rights,
        series: Option<proto::Selection>,
    ) -> Result<Self> {
        let service = service.clone();
        let actor = service.actor.clone();
        let checked = move || {
            let selection = wire::parse_selection(series.as_ref())?;
            if let Selection::Names(names) = &selection {
                names.iter().try_for_each(|name| rights.check(Right::Read, name))?;
            }
            Ok(Self { service, rights, rest: Some(selection), after: None })
        };
        actor.work(checked).await?
    }

    async fn next(&mut self) -> Result<Option<Vec<Stored>>> {
        let Self { service, rights, rest, after } = self;
        let (page, more) = match &rest {
            None => return Ok(None),
            Some(Selection::Pattern(pattern)) => {
                service.readable(rights, pattern, after.take(), SERIES_PER_PAGE).await?
            }
            Some(Selection::Names(names)) => {
                let left = &names[names.partition_point(|name| Some(name) <= after.as_ref())..];
                let (page, later) = left.split_at(left.len().min(SERIES_PER_PAGE));
                (service.actor.snapshots(page.to_vec()).await?, !later.is_empty())
            }
        };
        *after = page.last().map(|stored| stored.name.clone());
        if !more {
            *rest = None;
        }
        Ok(Some(page))
    }
}

type Encode<T, R> = fn(Subject, Finding<T>) -> Vec<R>;

/// The responses of each step. Without `stored`, they are about a mean across series.
fn encoded<T, R>(
    stored: Option<Stored>,
    steps: Steps<T>,
    encode: Encode<T, R>,
) -> impl Iterator<Item = Vec<R>> {
    steps.map(move |findings| {
        let subject = stored.as_ref().map_or_else(Subject::default, |stored| Subject {
            name: stored.name.as_str(),
            metadata: stored.series.metadata(),
        });
        findings.into_iter().flat_map(|finding| encode(subject, finding)).collect()
    })
}

fn answer_each<T: 'static, R: Message + 'static>(
    mut pages: Pages,
    steps: impl Fn(&Stored) -> Steps<T> + Send + Sync + 'static,
    encode: Encode<T, R>,
) -> Turns<R> {
    let (service, steps) = (pages.service.clone(), Arc::new(steps));
    Turns::new(service.pieces(|outlet| async move {
        let mut started = VecDeque::new();
        while let Some(page) = pages.next().await? {
            for lot in lots(page) {
                let steps = steps.clone();
                let work = lot.into_iter().flat_map(move |stored| {
                    let steps = steps(&stored);
                    encoded(Some(stored), steps, encode)
                });
                started.push_back(Job::start(&pages.service, Box::new(work)));
                if started.len() == JOBS_AT_ONCE {
                    started.pop_front().expect("not empty").finish(&outlet).await?;
                }
            }
        }
        for job in started {
            job.finish(&outlet).await?;
        }
        Ok(())
    }))
}

/// Splits a page into runs of series that take about a turn each.
fn lots(page: Vec<Stored>) -> Vec<Vec<Stored>> {
    let (mut lots, mut readings) = (Vec::<Vec<Stored>>::new(), 0);
    for stored in page {
        let weight = stored.series.len().max(READINGS_PER_LOT / SERIES_PER_LOT);
        readings += weight;
        match lots.last_mut() {
            Some(lot) if readings <= READINGS_PER_LOT => lot.push(stored),
            _ => {
                readings = weight;
                lots.push(vec![stored]);
            }
        }
    }
    lots
}

type Work<R> = Box<dyn Iterator<Item = Vec<R>> + Send>;

/// The responses of one turn, and the work that is left.
type Turn<R> = (Vec<R>, Option<Work<R>>);

/// Work whose first turn is under way.
struct Job<R> {
    actor: Handle,
    first: JoinHandle<Result<Turn<R>>>,
    _reuse: Reuse,
}

impl<R: Message + 'static> Job<R> {
    fn start(service: &Service, work: Work<R>) -> Self {
        let (actor, _reuse) = (service.actor.clone(), Reuse::begin());
        let first = tokio::spawn(async move { actor.work(move || turn(work)).await });
        Self { actor: service.actor.clone(), first, _reuse }
    }

    async fn finish(self, outlet: &Outlet<Vec<R>>) -> Result<()> {
        let (mut responses, mut left) = self.first.await.map_err(|_| Error::stopping())??;
        loop {
            outlet.send(responses).await;
            let Some(work) = left else { return Ok(()) };
            (responses, left) = self.actor.work(move || turn(work)).await?;
        }
    }
}

fn turn<R: Message>(mut work: Work<R>) -> Turn<R> {
    let (started, mut responses, mut bytes) = (Instant::now(), Vec::new(), 0);
    while bytes < TURN_BYTES && started.elapsed() < TURN_TIME {
        let Some(step) = work.next() else { return (responses, None) };
        bytes += step.iter().map(Message::encoded_len).sum::<usize>();
        responses.extend(step);
    }
    (responses, Some(work))
}

/// Responses, of which a whole turn's are ready at once. tonic then packs them into few frames;
/// with a frame each, thousands of small ones would trip a client's guard against floods.
pub(crate) struct Turns<R> {
    turns: Pieces<Vec<R>>,
    ready: std::vec::IntoIter<R>,
}

impl<R> Turns<R> {
    fn new(turns: Pieces<Vec<R>>) -> Self {
        Self { turns, ready: Vec::new().into_iter() }
    }
}

impl<R: Unpin> Stream for Turns<R> {
    type Item = Result<R, Status>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(response) = self.ready.next() {
                return Poll::Ready(Some(Ok(response)));
            }
            match ready!(self.turns.as_mut().poll_next(context)).transpose()? {
                Some(turn) => self.ready = turn.into_iter(),
                None => return Poll::Ready(None),
            }
        }
    }
}

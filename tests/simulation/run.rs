//! One run: a site, some faults, recovery, and the checks.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use respite::store::{Chore, Mode, Status};
use tokio::runtime::Builder;
use tokio::task::LocalSet;
use tokio::time::timeout;

use crate::check::{self, Breach, Verdict};
use crate::faults::Fault;
use crate::history::{Episode, History};
use crate::site::Site;
use crate::world::{Bug, Host, World};

/// Enough for a store that has relapsed a few times.
const RECOVERY_LIMIT: Duration = Duration::from_secs(60);

/// The instance that joins for a while.
const GUEST: Host = 3;

/// An even seed has one fault at a time, and an odd one has faults that overlap.
pub fn run(seed: u64, faults: &[Fault], bug: Option<Bug>) -> (History, Verdict) {
    fastrand::seed(seed);
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    LocalSet::new().block_on(&runtime, async {
        let site = Site::new(World::new(seed, bug));
        crate::START.set(Some(tokio::time::Instant::now()));
        let ending = play(&site, faults, seed % 2 == 1).await;
        let history = site.clients.history.take();
        let ending = ending.map_err(|(breach, text)| {
            (breach, format!("{text}\n{}", history.excerpt(std::iter::empty())))
        });
        let verdict = check::linearizable(&history).and(ending).and(check::quick(&history));
        (history, verdict)
    })
}

async fn play(site: &Site, faults: &[Fault], overlap: bool) -> Verdict {
    let world = &site.world;
    let instances = world.number(1..=3) as usize;
    site.note(format!("{instances} instances start"));
    site.clients.history.borrow_mut().instances = instances;
    (0..instances).for_each(|host| site.start(host));
    recover(site).await?;
    world.wait(100..=300).await;

    for _ in 0..world.pick(&[1, 1, 1, 2]) {
        let count = if overlap { world.pick(&[2, 2, 3]) } else { 1 };
        let episode = plan(world, faults, instances, count);
        let inflict = async |(at, (fault, host)): (usize, (Fault, Host))| {
            world.wait(0..=if at == 0 { 0 } else { world.pick(&[50, 800, 2000]) }).await;
            fault.inflict(site, host).await;
        };
        let faults = episode.faults.clone();
        site.clients.history.borrow_mut().episodes.push(episode);
        join_all(faults.into_iter().enumerate().map(inflict)).await;
        recover(site).await?;
        site.note("all is well".to_owned());
        site.clients.history.borrow_mut().episodes.last_mut().unwrap().end = world.now();
    }
    Ok(())
}

fn plan(world: &World, faults: &[Fault], instances: usize, count: usize) -> Episode {
    loop {
        let choose = |_| match world.pick(faults) {
            Fault::InstanceJoins => (Fault::InstanceJoins, GUEST),
            fault => (fault, world.number(0..=instances as u64 - 1) as Host),
        };
        let faults = (0..count).map(choose).collect();
        let episode = Episode { faults, start: world.now(), end: u64::MAX };
        let ending = episode.faults.iter().filter(|(fault, _)| fault.ends_an_instance());
        let ended: Vec<_> = ending.map(|(_, host)| host).collect();
        let ends_twice = ended.iter().collect::<BTreeSet<_>>().len() < ended.len();
        let stays_up = episode.faults.iter().all(|(fault, _)| fault.place().is_some());
        // Nothing is promised if both stores fail and the instance that knows does not stay up.
        if !ends_twice && (stays_up || !episode.fails_both_stores()) {
            return episode;
        }
    }
}

/// Waits for the mode `redis`, reads every key, and compares the stores.
async fn recover(site: &Site) -> Verdict {
    let is_well = |status: Status| status.mode == Mode::Redis && status.backlog == 0;
    let all_are_well = || site.stores().iter().all(|(_, store)| is_well(store.status()));
    let recovery = async {
        loop {
            site.world.wait(100..=100).await;
            let (host, store) = site.world.pick(&site.stores());
            if all_are_well()
                && let Ok(progress) = store.maintain(Chore::Verify, |_| {}).await
                && site.clients.audit(host, store.router().pipeline()).await
                && all_are_well()
            {
                return progress.different;
            }
        }
    };
    match timeout(RECOVERY_LIMIT, recovery).await {
        Ok(0) => Ok(()),
        Ok(keys) => Err((Breach::StoresDiffer, format!("on {keys} keys"))),
        Err(_) => {
            let last = |(_, store): &(_, respite::store::Store)| store.status().switches.pop();
            Err((
                Breach::NoRecovery,
                format!("{:?}", site.stores().iter().map(last).collect::<Vec<_>>()),
            ))
        }
    }
}

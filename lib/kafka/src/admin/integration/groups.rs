use super::*;
use crate::admin::all;
use crate::{IdleGroupMember, MemberState};

fn await_member(idle: &IdleGroupMember) {
    eventually("the idle member to join", || (idle.state() == MemberState::Member).then_some(()));
}

#[test]
fn pods_commit_beside_the_idle_member_and_the_group_can_go_once_it_has_left() {
    let (admin, name) = (admin(), unique());
    let (partition, _) = create(&admin, &name);
    let idle = IdleGroupMember::start(&settings(), &name, &[&name]).unwrap();
    await_member(&idle);

    open_transaction(&name, &name, &[]).commit_transaction(PATIENCE).unwrap();

    assert!(admin.list_groups().unwrap().contains(&name));
    let group = all(admin.describe_groups(&[&name]).unwrap()).unwrap().remove(&name).unwrap();
    let members: Vec<_> =
        group.members.iter().map(|member| (&*member.client_id, &*member.assignment)).collect();
    assert_eq!(members, [(IdleGroupMember::CLIENT_ID, std::slice::from_ref(&partition))]);
    assert_eq!(admin.group_subscriptions(&[&name]).unwrap()[&name].as_ref(), Ok(idle.topics()));
    assert!(admin.delete_group(&name).is_err());

    drop(idle);
    assert_eq!(
        admin.committed_offsets(&name, std::slice::from_ref(&partition)).unwrap()[&partition].offset,
        7
    );
    eventually("the idle member to leave", || admin.delete_group(&name).ok());
    assert!(admin.group_offsets(&name).unwrap().is_empty());
    assert_eq!(admin.delete_group(&name), Ok(()));
    assert!(all(admin.describe_groups(&[&name]).unwrap()).unwrap()[&name].members.is_empty());
}

#[test]
fn an_idle_member_that_has_left_is_no_member_however_far_it_had_got() {
    let (admin, name) = (admin(), unique());
    create(&admin, &name);
    let members = || all(admin.describe_groups(&[&name]).unwrap()).unwrap().remove(&name).unwrap().members;
    for stay in [0, 5, 20, 80, 300, 1200] {
        let idle = IdleGroupMember::start(&settings(), &name, &[&name]).unwrap();
        std::thread::sleep(Duration::from_millis(stay));
        idle.leave(PATIENCE);
        assert_eq!(members().len(), 0, "after {stay} ms");
    }
}

#[test]
fn a_group_held_under_another_assignor_refuses_the_idle_member_until_it_is_empty() {
    let (admin, name) = (admin(), unique());
    create(&admin, &name);
    let mut config = settings().client_config("stranger");
    let stranger: BaseConsumer =
        config.set("group.id", &name).set("partition.assignment.strategy", "range").create().unwrap();
    stranger.subscribe(&[&name]).unwrap();
    eventually("the stranger to join", || {
        stranger.poll(Duration::ZERO);
        (stranger.assignment().unwrap().count() > 0).then_some(())
    });

    let idle = IdleGroupMember::start(&settings(), &name, &[&name]).unwrap();
    eventually("the refusal", || matches!(idle.state(), MemberState::Refused(_)).then_some(()));

    drop(stranger);
    await_member(&idle);
}

#[test]
fn the_idle_member_does_not_create_an_input_that_is_missing() {
    let (admin, name) = (admin(), unique());
    let idle = IdleGroupMember::start(&settings(), &name, &[&name]).unwrap();

    eventually("the complaint", || {
        matches!(idle.state(), MemberState::Failing(error) if error.is_not_found()).then_some(())
    });

    create(&admin, &name);
    await_member(&idle);
}

#[test]
fn a_group_of_the_consumer_protocol_shows_what_its_members_read() {
    let (admin, name) = (admin(), unique());
    let (partition, _) = create(&admin, &name);
    let mut config = settings().client_config("modern");
    let consumer: BaseConsumer =
        config.set("group.id", &name).set("group.protocol", "consumer").create().unwrap();
    consumer.subscribe(&[&name]).unwrap();

    let member = eventually("the assignment", || {
        consumer.poll(Duration::ZERO);
        let group = all(admin.describe_groups(&[&name]).unwrap()).unwrap().remove(&name)?;
        group.members.into_iter().find(|member| !member.assignment.is_empty())
    });

    assert_eq!(
        (&*member.client_id, member.assignment, member.subscription),
        ("modern", vec![partition], [name].into())
    );
}

//! Exchanges and bindings.

use leveret_conn::{
    Binding, Error, Exchange, FieldTable, HeaderMatch, Properties, PublishError, Queue, ReplyCode,
};

use crate::rig::{assert_matches, assert_refused, on_each_broker, text, text_with};

#[test]
fn a_direct_exchange_routes_by_equal_keys_until_unbound() {
    on_each_broker(async |rig| {
        let exchange = rig.exchange(Exchange::direct).await?;
        let red = rig.bound_queue(&exchange, "red").await?;
        let blue = rig.bound_queue(&exchange, "blue").await?;
        for key in ["red", "blue", "red"] {
            rig.publish(&exchange, key, text(key)).await?;
        }
        rig.connection.unbind(Binding::new(&exchange, &red).routing_key("red")).await?;

        let unbound = rig.publish(&exchange, "red", text("late")).await;
        assert_matches!(unbound, Err(PublishError::Returned { .. }));
        assert_eq!(rig.drain(&red).await?, "red red");
        let delivery = rig.take(&blue).await?;
        assert_eq!(delivery.route().exchange(), &*exchange);
        assert_eq!(delivery.route().routing_key(), "blue");
        Ok(())
    });
}

#[test]
fn a_fanout_exchange_ignores_keys() {
    on_each_broker(async |rig| {
        let exchange = rig.exchange(Exchange::fanout).await?;
        let queues =
            [rig.bound_queue(&exchange, "").await?, rig.bound_queue(&exchange, "a").await?];
        rig.publish(&exchange, "b", text("news")).await?;
        for queue in queues {
            assert_eq!(rig.drain(&queue).await?, "news");
        }
        Ok(())
    });
}

#[test]
fn a_topic_exchange_routes_by_patterns() {
    on_each_broker(async |rig| {
        let exchange = rig.exchange(Exchange::topic).await?;
        let mut queues = Vec::new();
        for (pattern, keys) in [("a.*", "a.b"), ("a.#", "a a.b a.b.c"), ("#.c", "a.b.c c")] {
            queues.push((rig.bound_queue(&exchange, pattern).await?, keys));
        }
        for key in ["a", "a.b", "a.b.c", "c"] {
            rig.publish(&exchange, key, text(key)).await?;
        }
        for (queue, keys) in queues {
            assert_eq!(rig.drain(&queue).await?, keys);
        }
        Ok(())
    });
}

#[test]
fn a_headers_exchange_honours_each_x_match() {
    on_each_broker(async |rig| {
        let exchange = rig.exchange(Exchange::headers).await?;
        let mut queues = Vec::new();
        for (header_match, expected) in [
            (HeaderMatch::All, "a,b a,b,x-c"),
            (HeaderMatch::Any, "a a,b a,b,x-c"),
            (HeaderMatch::AllWithX, "a,b,x-c"),
            (HeaderMatch::AnyWithX, "a a,b a,b,x-c x-c"),
        ] {
            let queue = rig.queue(Queue::new).await?;
            let binding = Binding::new(&exchange, &queue).header_match(header_match);
            rig.connection
                .bind(binding.argument("a", 1).argument("b", 1).argument("x-c", 1))
                .await?;
            queues.push((queue, expected));
        }
        for names in ["a", "a,b", "a,b,x-c", "x-c"] {
            let headers =
                names.split(',').fold(FieldTable::builder(), |all, key| all.entry(key, 1));
            let properties = Properties::builder().headers(headers.build()?);
            rig.publish(&exchange, "", text_with(names, properties)).await?;
        }
        for (queue, expected) in queues {
            assert_eq!(rig.drain(&queue).await?, expected);
        }
        Ok(())
    });
}

#[test]
fn an_internal_exchange_is_reached_only_through_another() {
    on_each_broker(async |rig| {
        let outer = rig.exchange(Exchange::topic).await?;
        let inner = rig.exchange(|name| Exchange::fanout(name).internal(true)).await?;
        let queue = rig.bound_queue(&inner, "").await?;
        let link = Binding::between_exchanges(&outer, &inner).routing_key("in.#");

        rig.connection.bind(link.clone()).await?;
        rig.publish(&outer, "in.here", text("linked")).await?;
        rig.connection.unbind(link).await?;

        let unlinked = rig.publish(&outer, "in.here", text("unlinked")).await;
        assert_matches!(unlinked, Err(PublishError::Returned { .. }));
        assert_matches!(
            rig.publish(&inner, "", text("direct")).await,
            Err(PublishError::InDoubt(cause)) if cause.code() == Some(ReplyCode::ACCESS_REFUSED)
        );
        assert_eq!(rig.drain(&queue).await?, "linked");
        Ok(())
    });
}

#[test]
fn an_alternate_exchange_takes_what_would_be_returned() {
    on_each_broker(async |rig| {
        let spare = rig.exchange(Exchange::fanout).await?;
        let main = rig.exchange(|name| Exchange::direct(name).alternate_exchange(&spare)).await?;
        let (known, strays) =
            (rig.bound_queue(&main, "known").await?, rig.bound_queue(&spare, "").await?);
        for key in ["known", "stray"] {
            rig.publish(&main, key, text(key)).await?;
        }
        assert_eq!([rig.drain(&known).await?, rig.drain(&strays).await?], ["known", "stray"]);
        Ok(())
    });
}

#[test]
fn an_exchange_is_deleted_on_condition_or_outright_or_with_its_last_binding() {
    on_each_broker(async |rig| {
        let connection = &rig.connection;
        let [used, unused] =
            [rig.exchange(Exchange::fanout).await?, rig.exchange(Exchange::fanout).await?];
        let fleeting = rig.exchange(|name| Exchange::fanout(name).auto_delete(true)).await?;
        rig.bound_queue(&used, "").await?;
        let queue = rig.bound_queue(&fleeting, "").await?;

        let in_use = connection.delete_exchange_if_unused(&used).await;
        assert_refused(in_use, ReplyCode::PRECONDITION_FAILED);
        connection.inspect_exchange(&used).await?;

        connection.delete_exchange(&used).await?;
        connection.delete_exchange_if_unused(&unused).await?;
        connection.unbind(Binding::new(&fleeting, &queue)).await?;
        for exchange in [used, unused, fleeting] {
            assert_refused(connection.inspect_exchange(exchange).await, ReplyCode::NOT_FOUND);
        }
        Ok(())
    });
}

#[test]
fn a_refused_declaration_names_its_cause_and_disturbs_nothing() {
    on_each_broker(async |rig| {
        let exchange = rig.exchange(Exchange::direct).await?;
        for other in [Exchange::topic(&exchange), Exchange::direct(&exchange).durable(false)] {
            assert_matches!(
                rig.connection.declare_exchange(other).await,
                Err(Error::ChannelClosed(reply)) if reply.to_string().contains(&exchange)
            );
        }
        // RabbitMQ 3 closes the whole connection for this.
        let unknown = rig.connection.declare_exchange(Exchange::new(rig.name(), "x-unknown")).await;
        assert_matches!(unknown, Err(error) if error.to_string().contains("x-unknown"));

        let queue = rig.bound_queue(&exchange, "key").await?;
        rig.publish(&exchange, "key", text("still here")).await?;
        assert_eq!(rig.drain(&queue).await?, "still here");
        Ok(())
    });
}

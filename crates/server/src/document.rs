//! The OpenAPI document. Handlers describe their own answers; what they share is added here.

use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, Required, ResponseBuilder, SecurityRequirement};
use utoipa::{OpenApi as _, PartialSchema};

use crate::reply::ErrorBody;
use crate::routes;

const ON_ANY_ROUTE: [(&str, &str); 6] = [
    ("400", "The request is wrong"),
    ("401", "There is no valid token, or the route is only for people"),
    ("403", "The caller may not do that"),
    ("404", "It does not exist, or the caller cannot reach it"),
    ("429", "A limit is reached"),
    ("503", "The server is shutting down, or its store cannot be used"),
];
const ON_WRITES: [(&str, &str); 4] = [
    ("402", "A monthly cap is used up"),
    ("409", "It conflicts with what exists"),
    ("413", "The body is over 1 MiB"),
    ("422", "The repository or the model cannot be used"),
];

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "Lockwork",
        description = "Wherever a path takes an id, a name will do, and so will the start of a run's or a request's id."
    ),
    components(schemas(ErrorBody))
)]
struct Frame;

pub fn document() -> OpenApi {
    let mut api = Frame::openapi().merge_from(routes::all().into_openapi());
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components.get_or_insert_default().add_security_scheme("token", bearer);
    api.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
    for (path, item) in &mut api.paths.paths {
        item.get.iter_mut().for_each(|read| complete(read, path, &[]));
        let writes = [&mut item.post, &mut item.put, &mut item.patch, &mut item.delete];
        writes.into_iter().flatten().for_each(|write| complete(write, path, &ON_WRITES));
    }
    api
}

fn complete(operation: &mut Operation, path: &str, further: &[(&str, &str)]) {
    for (status, meaning) in ON_ANY_ROUTE.iter().chain(further) {
        let body = Content::new(Some(Ref::from_schema_name("ErrorBody")));
        let response =
            ResponseBuilder::new().description(*meaning).content("application/json", body);
        operation.responses.responses.insert((*status).to_owned(), response.build().into());
    }
    let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = names.map(|name| {
        let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path);
        parameter.required(Required::True).schema(Some(String::schema())).build().into()
    });
    operation.parameters.get_or_insert_default().extend(in_path);
}
